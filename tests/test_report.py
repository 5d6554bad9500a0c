"""Comparisons and their reports, on made-up scores."""

import csv
import json
import shutil
import subprocess

import numpy as np
import pytest

from attnlab.experiments.comparison import compare
from attnlab.experiments.report import finding, write_report
from attnlab.experiments.results import Result, by_variant, choose
from attnlab.runs.directory import RunDirectory
from attnlab.sweep_files import make_sweep

HOSTILE = ["<script>alert(1)</script>", "=1+1", "_a_b 50% $x^{$ & #1 \\input{x} | ~", "[*] -2\n@x"]


def results_of(folder, sweep, score, fingerprint=lambda point: "same"):
    """`score` gives a point's validation and test BLEU, or None if it fails."""
    results = []
    for index, point in enumerate(sweep.grid()):
        directory, scores = RunDirectory(folder / str(index)), score(point)
        directory.path.mkdir()
        data = {"fingerprints": {"data.train": "train", "data.test": fingerprint(point)}, "splits": ["valid", "test"]}
        data["pairs"] = {"valid": 1, "test": 1}
        manifest = {"format_version": 1, "parameters": 1000, "devices": ["cpu"], "data": data}
        (directory.path / "run.json").write_text(json.dumps(manifest))
        (directory.path / "tokenizer.json").write_text("{}")
        for split, target in (("valid", "same"), ("test", fingerprint(point))):
            (directory.path / f"{split}.jsonl").write_text(json.dumps({"source": "a", "target": target}) + "\n")
        for step in (10, 20):
            directory.append_metrics({"step": step, "split": "train", "loss": 9 / step, "tokens_per_second": 5.0})
            directory.append_metrics({"step": step, "split": "valid", "loss": 9 / step, "bleu": step})
        valid = {"step": 20, "loss": 1.0, "bleu": scores[0]} if scores else {}
        results.append(
            Result(point, directory, "finished" if scores else "failed", "" if scores else HOSTILE[0], manifest, valid)
        )
    for runs in by_variant(results).values():
        for run in choose(runs, "bleu"):
            bleu = score(run.point)[1]
            run.test.update(split="test", bleu=bleu, signature="<b>", resampled={"bleu": np.full(1000, bleu).tolist()})
    return results


def compared(folder, score, fingerprint=lambda point: "same", **settings):
    sweep = make_sweep("small", **settings)
    return compare(results_of(folder, sweep, score, fingerprint), sweep.paths, "bleu", sweep.baseline, sweep.tuned_axes)


def by_position(**scores):
    return lambda point: (20, scores[point.config.model.position][point.config.seed])


@pytest.mark.parametrize(
    ("scores", "winner", "words"),
    [
        (
            {"none": [10, 11, 12], "rope": [20, 21.1, 22]},
            "rope",
            "rope has the best test BLEU, and clearly beats none.",
        ),
        ({"none": [10, 14, 12], "rope": [13, 11, 15]}, None, "the data cannot separate it from none"),
        ({"none": [10], "rope": [30]}, None, "one seed cannot separate it"),
        (
            {"none": [10, 11, 12], "rope": [20, 21.1, 22], "t5": [20.2, 20.8, 21.9], "alibi": [1, 2.1, 3]},
            None,
            "cannot separate it from t5. The test BLEU of rope is 21.03 ± 2.49 (mean and 95% interval over 3 seeds). "
            "Against the baseline, none: rope and t5 are better; alibi is worse.",
        ),
        ({"none": [10], "rope": [10]}, None, "none and rope tie, with a test BLEU of 10.00. One seed"),
        (
            {"none": [1, 2], "rope": [20, 22], "t5": [22, 20]},
            None,
            "rope and t5 tie, with a test BLEU of 21.00, ahead of the others.",
        ),
        ({"none": [10, 12], "rope": [10.0004, 12.0002]}, None, "The test BLEU of rope is 11.0003 ±"),
    ],
)
def test_the_finding_claims_what_the_data_shows(scores, winner, words, tmp_path):
    comparison = compared(
        tmp_path, by_position(**scores), over={"model.position": list(scores)}, seeds=len(scores["none"])
    )
    assert comparison.winner == winner
    assert words in " ".join(finding.sentences(comparison))


def test_validation_chooses_and_an_edge_or_a_failure_is_flagged(tmp_path):
    def score(point):
        rate = point.tuned["optim.lr"]
        if point.config.model.position == "rope" and rate == 3 and point.config.seed == 1:
            return None
        return rate, -rate  # The test set prefers the opposite.

    comparison = compared(tmp_path, score, over={"model.position": "none,rope", "optim.lr": "1,2,3"}, seeds=2)
    assert [(each.name, each.tuned) for each in comparison.standings] == [
        ("rope", {"optim.lr": 2}),
        ("none", {"optim.lr": 3}),
    ]
    assert comparison.warnings == [
        "rope: 1 of 6 runs failed. A setting with such a run is never chosen.",
        "none: the best optim.lr, 3.0, is at the upper edge of those tried. Extend the sweep past it.",
    ]


def test_a_tuned_value_that_only_ties_is_not_called_the_best(tmp_path):
    assert compared(tmp_path, lambda point: (100, 100), over={"optim.lr": "1,2,3"}).warnings == []


def test_variants_that_tie_at_the_longest_length_are_named_together(tmp_path):
    at_length = {"none": 5, "rope": 90, "t5": 90}
    sweep = make_sweep("small", over={"model.position": list(at_length)})
    results = results_of(tmp_path, sweep, lambda point: (1, 1))
    for run in results:
        lengths = {"20": {"bleu": at_length[run.point.config.model.position]}}
        run.test.update(lengths=lengths, lengths_of="source", trained_length=10)
    sentences = finding.sentences(compare(results, sweep.paths, "bleu", ""))
    assert sentences[-1].endswith("ranges from 90.00 (rope and t5) to 5.00 (none).")


def test_a_failed_seed_is_never_averaged_away(tmp_path):
    def score(point):
        return None if (point.config.model.position, point.config.seed) == ("rope", 2) else (5, 5 + point.config.seed)

    report = write_report(compared(tmp_path, score, over={"model.position": "rope,none"}, seeds=3), {}, tmp_path, "")
    assert [(each["name"], each["verdict"], each["score"] is None) for each in report.variants] == [
        ("none", "not compared", False),
        ("rope", "failed", True),
    ]
    assert report.winner is None


def test_other_budgets_are_flagged_and_other_test_data_allows_no_winner(tmp_path):
    def score(point):
        return 1, point.config.train.steps + point.config.seed / 10

    settings = {"over": {"train.steps": "100,200"}, "seeds": 3}
    comparison = compared(tmp_path, score, lambda point: str(point.config.train.steps), **settings)
    assert comparison.winner is None and "cannot be compared" in finding.sentences(comparison)[0]
    assert "scored on different data" in comparison.warnings[0]
    assert "differ in budget: train.steps=100 (100 steps of 2,048 tokens) against" in comparison.warnings[1]


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    def score(point):
        size = point.config.model.mlp_width
        return None if point.tuned["optim.lr"] == 2 and size == 9 else (size, size + point.config.seed / size)

    folder = tmp_path_factory.mktemp("hostile")
    variants = {name: {"model.mlp_width": 8 + index, "data.columns": name} for index, name in enumerate(HOSTILE)}
    comparison = compared(folder, score, variants=variants, over={"optim.lr": "1,2"}, seeds=2)
    write_report(comparison, {}, folder, f"sweep {HOSTILE[0]}", {"name": HOSTILE[0]})
    return folder


def test_names_stay_text_in_a_spreadsheet_and_in_markdown(hostile):
    with (hostile / "results.csv").open(newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert [row["data.columns"] for row in rows[::4]] == [HOSTILE[0], "'=1+1", *HOSTILE[2:]]
    from markdown_it import MarkdownIt  # rich brings it.

    html = MarkdownIt().enable("table").render((hostile / "results.md").read_text(encoding="utf-8"))
    assert "<script" not in html and "<em>" not in html
    assert f">{HOSTILE[2].replace('&', '&amp;')}</td>" in html


def test_names_stay_text_in_latex(hostile):
    source = (hostile / "results.tex").read_text(encoding="utf-8")
    assert r"\_a\_b 50\% \$x\textasciicircum{}\{\$ \& \#1 \textbackslash{}input\{x\}" in source
    if not shutil.which("pdflatex"):
        pytest.skip("needs pdflatex to compile it too")
    preamble = r"\documentclass{article}\usepackage{booktabs,graphicx}"
    (hostile / "paper.tex").write_text(preamble + r"\begin{document}\input{results}\end{document}")
    subprocess.run(["pdflatex", "-halt-on-error", "paper"], cwd=hostile, check=True, stdin=subprocess.DEVNULL)


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_the_page_works_offline_in_a_browser_and_names_stay_text(hostile, tmp_path):
    from playwright.sync_api import sync_playwright

    alone, events = shutil.copy(hostile / "report.html", tmp_path), []
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=shutil.which("chromium")) as browser,
    ):
        page = browser.new_context(offline=True, viewport={"width": 400, "height": 800}).new_page()
        for kind in ("request", "dialog", "console", "pageerror"):
            page.on(kind, lambda event: events.append(getattr(event, "url", event)))
        page.goto(f"file://{alone}")
        assert [event for event in events if not str(event).startswith("data:")] == [f"file://{alone}"]
        assert page.locator("script, b").count() == 0
        names = page.locator("#ranking-table td:first-child").all_text_contents()
        assert names == HOSTILE[::-1] and page.inner_text("#command") == f"sweep {HOSTILE[0]}"
        assert page.evaluate("[...document.images].map(image => image.naturalWidth > 100)") == [True] * 3
        assert page.evaluate("document.documentElement.scrollWidth") <= 400
        assert page.locator("h2").all_inner_texts()[:3] == ["Ranking", "Failures", "Learning curves"]
