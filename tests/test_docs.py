"""The manual, followed from its first page to its last in one folder. Models, data and sweeps are shrunk."""

import contextlib
import dataclasses
import io
import re
import runpy
import shlex
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
from PIL import Image

import attnlab
from attnlab.conversion import importing
from attnlab.experiments import jobs, local, single, sweeping, worker
from configs.axes import Range
from configs.paths import override, values
from tests import toys
from tests.processes import ROOT

README = (ROOT / "README.md").read_text(encoding="utf-8")
PAGES = ["README.md", *dict.fromkeys(re.findall(r"^\| \[.*?\]\((docs/.*?\.md)\)", README, re.MULTILINE))]
NOT_RUN = re.compile(r"^(pip|pytest|srun|python3 -m venv|\. \.venv|python -m benchmarks)|--coordinator|--slurm")
HUB = {"gpt2": "gpt2", "bert-base-uncased": "bert", "t5-small": "t5"}

MODEL = {"width": 8, "mlp_width": 8, "heads": 2, "encoder_layers": 1, "decoder_layers": 1, "depths": "1", "filters": 2}
TINY = {
    "train": {"steps": 3, "batch_tokens": 64, "checkpoint_every": 1, "eval_every": 3},
    "optim": {"name": "adamw", "average_decay": 0},
    "data": {"max_length": 16, "vocab_size": 300, "holdout": 4},
    "decode": {"beam": 1, "extra_length": 2, "length_ratio": 0},
}
TOY_DATA = {
    "translation": "train.en,train.de",
    "lm": "book.txt",
    "masked_lm": "book.txt",
    "classification": "reviews.csv",
}


def shrunk(config):
    """Tasks without toy data keep their corpora."""
    changes = {f"{section}.{name}": x for section, each in TINY.items() for name, x in each.items()}
    if "runs/" not in getattr(config.train, "init_from", "") or config.task == "translation":
        changes |= {f"model.{name}": x for name, x in MODEL.items()}
    if config.task in TOY_DATA:
        changes |= {"data.train": TOY_DATA[config.task], "data.valid": "", "data.test": "", "data.columns": ""}
    if config.task == "speech_recognition":
        del changes["data.max_length"]
    return override(config, {path: x for path, x in changes.items() if path in values(config)})


def shrunk_sweep(sweep):
    """The last two variants, at one rate."""
    over = {path: x if isinstance(x, Range) else x[: 1 if path in sweep.tune else 2] for path, x in sweep.over.items()}
    variants = {
        name: {path: MODEL.get(path[6:], x) for path, x in each.items()} for name, each in sweep.variants.items()
    }
    fewer = {"variants": dict(list(variants.items())[-2:]), "seeds": 1, "trials": min(sweep.trials, 1), "baseline": ""}
    return dataclasses.replace(sweep, config=shrunk(sweep.config), over=over, lengths=sweep.lengths[:1], **fewer)


def answered(in_process, job):
    answer = worker.answer(in_process, job)
    assert "error" not in answer, answer
    return answer


@pytest.fixture(scope="module")
def reader(tmp_path_factory):
    """Has the files that the manual calls yours. Gives the names that its Python has defined so far."""
    folder, train, run_sweep = tmp_path_factory.mktemp("manual"), single.train, sweeping.run_sweep
    import_model, in_process = importing.import_model, jobs.Jobs()
    pairs = toys.pairs(200)
    for stem in ("train", "test", "in"):
        toys.write_pairs(folder / stem, pairs if stem == "train" else pairs[:3])
    (folder / "book.txt").write_text("".join(f"{source}\n" for source, _ in pairs))
    (folder / "reviews.csv").write_text("text,label\n" + "".join(f"{a},{len(a) % 2}\n" for a, _ in pairs))
    (folder / "glove.6B.50d.txt").write_text("one 0.1 0.2\ntwo 0.3 0.4\n")
    soundfile.write(folder / "seven.wav", np.sin(np.arange(4000)), 8000)
    Image.new("L", (9, 9)).save(folder / "shoe.png")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setattr(single, "train", lambda config, *rest, **named: train(shrunk(config), *rest, **named))
        patch.setattr(
            sweeping, "run_sweep", lambda sweep, *rest, **named: run_sweep(shrunk_sweep(sweep), *rest, **named)
        )
        patch.setattr(
            importing, "import_model", lambda name, to: import_model(ROOT / "tests/checkpoints" / HUB[name], to)
        )
        # Starting processes would take most of the time. tests/test_sweep.py has real ones.
        patch.setattr(local.Worker, "ask", lambda _, job: answered(in_process, job))
        patch.setattr(local.LocalPool, "run", lambda pool, given, tick: [pool.ask(job) for _, job in given])
        yield {"attnlab": attnlab}


def commands(block):
    """Each as its arguments and its standard input."""
    for line in re.split(r"\n| && ", block.replace("\\\n", "")):
        words, given = shlex.split(line, comments=True), ""
        if not words or NOT_RUN.search(" ".join(words)):
            continue
        if "|" in words:
            given, words = words[1].replace("\\t", "\t").replace("\\n", "\n"), words[3:]
        if "<" in words:
            given, words = Path(words[words.index("<") + 1]).read_text(), words[: words.index("<")]
        assert words[0] == "python", line
        yield words[1:], given


def run(arguments, given):
    # The imported stand-in for GPT-2 has 40 positions.
    arguments = [re.sub(r"(--max_tokens=)\d+", r"\g<1>4", each) for each in arguments]
    out, script = io.TextIOWrapper(io.BytesIO()), ROOT / arguments[0]
    with pytest.MonkeyPatch.context() as patch, contextlib.redirect_stdout(out):
        patch.setattr(sys, "argv", arguments)
        patch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(given.encode())))
        runpy.run_path(str(script if script.exists() else arguments[0]), run_name="__main__")
    out.seek(0)
    return out.read()


DONE = set()


@pytest.mark.thorough
@pytest.mark.parametrize("page", PAGES)
def test_a_pages_commands_and_python_run(page, reader, request):
    if page == "docs/tasks.md":
        request.getfixturevalue("corpora")
    for language, block in re.findall(
        r"```(sh|python)\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL
    ):
        if "def get_config" in block:
            Path("slopes.py").write_text(block)
            assert sweeping.make_sweep("slopes.py").grid()
        elif language == "python":
            exec(block, reader)
        for arguments, given in commands(block) if language == "sh" else ():
            if (key := (*arguments, given)) not in DONE:
                DONE.add(key)
                assert run(arguments, given) or arguments[0] in ("convert.py", "slopes.py"), arguments


def test_the_readme_lists_every_page_and_every_link_and_named_file_exists():
    assert sorted(PAGES[1:]) == sorted(f"docs/{path.name}" for path in ROOT.glob("docs/*.md"))
    for page in (ROOT / name for name in PAGES):
        text = page.read_text(encoding="utf-8")
        for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", text):
            linked = page.parent / target if target else page
            assert linked.is_file(), f"{page.name}: {target}"
            titles = re.findall(r"^#+ (.*)", linked.read_text(encoding="utf-8"), re.MULTILINE) if anchor else [""]
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles], anchor
        for name in re.findall(r"`((?:attnlab|model|configs|tests)/[\w/.]*)`", text):
            assert "NAME" in name or (ROOT / name).exists(), f"{page.name}: {name}"
