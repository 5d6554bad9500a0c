import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from attnlab.experiments.search import propose
from attnlab.experiments.sweep_directory import SweepDirectory
from attnlab.sweep_files import make_sweep
from configs.axes import SETTINGS, Range, parse_axis
from configs.errors import UserError
from configs.studies import STUDIES


def test_axes_are_crossed_and_per_member_numbers_are_tuned():
    sweep = make_sweep("small", over={"model.heads": "2,4", "optim.lr": "1e-4, 1.4e-4", "model.norm": ["pre"]}, seeds=2)
    points = sweep.grid()
    assert [(p.config.model.heads, p.config.optim.lr, p.config.seed) for p in points] == [
        (heads, rate, seed) for heads in (2, 4) for rate in (1e-4, 1.4e-4) for seed in (0, 1)
    ]
    assert str(points[-1]) == "heads=4, norm=pre, optim.lr=0.00014, seed=1"
    assert len(make_sweep("small", over={"model.dropout": "0,0.1"}, tune=[]).all_variants()) == 2


def test_values_with_commas_come_as_json_and_paths_are_no_ranges():
    assert parse_axis("data.train", '["a.en,a.de", "b.tsv"]') == ("a.en,a.de", "b.tsv")
    assert parse_axis("data.train", "../a.tsv,../b.tsv") == ("../a.tsv", "../b.tsv")
    assert parse_axis("optim.lr", "1e-4..1e-2:log") == Range(1e-4, 1e-2, True)


@given(st.sampled_from(list(SETTINGS)), st.text('0123456789.,:-e[]"logtrue {}', max_size=14))
def test_any_text_gives_a_sweep_or_a_clear_error(path, text):
    try:
        assert make_sweep("small", over={path: text}).grid()
    except UserError as error:
        assert "\n" not in str(error)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"over": {"optim.lrr": "1"}}, "Did you mean optim.lr"),
        ({"over": {"optim.lr": "1e-3,0.001"}}, "0.001 twice"),
        ({"over": {"model.heads": "4,3"}}, "heads=3, seed=0: model.heads=3 does not divide"),
        ({"over": {"optim.lr": "1e-3..1e-2"}}, "needs --trials"),
        ({"over": {"optim.lr": "0..1:log"}, "trials": 3}, "LOW above 0"),
        ({"over": {"seed": "1,2"}, "seeds": 3}, "seeds in one way"),
        ({"over": {"model.norm": "pre,post"}, "baseline": "posts"}, "Did you mean post"),
        ({"over": {"model.norm": "pre"}, "variants": {"a": {"model.norm": "post"}}}, "by a variant and by --over"),
        ({"variants": {"a": {}, "b": {"model.norm": "pre"}}}, "one and the same run: a, seed=0; b"),
        ({"variants": {"a": {"model.widht": 8}}}, "a, seed=0: Unknown setting 'model.widht'"),
        ({"metric": "bits_per_byte"}, "one of bleu"),
        ({"seedz": 2}, "Did you mean seeds"),
        ({"seeds": 10**9}, "the limit is 10,000"),
    ],
)
def test_mistakes_are_named(settings, message):
    with pytest.raises(UserError, match=message):
        make_sweep("small", **settings)


def test_every_point_gets_its_own_short_safe_directory(tmp_path):
    names = ["../../up", "A", "a", "a/", "<script>", "名", "字", "x" * 300, "x" * 301]
    variants = {name: {"model.mlp_width": 8 + index} for index, name in enumerate(names)}
    sweep = make_sweep("small", variants=variants, over={"optim.lr": "1e-4,1.4e-4"}, seeds=2)
    paths = [SweepDirectory(tmp_path).place(point, sweep.paths).path for point in sweep.grid()]
    assert len({path.name.lower() for path in paths}) == 4 * len(names)
    assert all(path.parent == tmp_path / "runs" and len(path.name) < 100 for path in paths)


def test_flags_override_a_study_and_a_stored_sweep(tmp_path):
    sweep = make_sweep("positions_lm", {"optim.lr": 0.02}, over={"model.position": "rope,t5"}, seeds=2)
    assert (sweep.over, sweep.tune, len(sweep.grid())) == ({"model.position": ("rope", "t5")}, (), 4)
    SweepDirectory(tmp_path).update(sweep=sweep.to_dict())
    assert make_sweep(tmp_path / "sweep.json") == sweep
    assert make_sweep(tmp_path / "sweep.json", over={"model.dropout": "0,0.1"}).tune == ("model.dropout",)


def test_a_stored_sweep_runs_no_code_without_trust_and_a_newer_one_is_refused(tmp_path):
    sweep = make_sweep("small", variants={"own": {"model.position_file": "own.py"}})
    SweepDirectory(tmp_path).update(sweep=sweep.to_dict())
    with pytest.raises(UserError, match="--trust_code"):
        make_sweep(tmp_path / "sweep.json")
    (tmp_path / "sweep.json").write_text(json.dumps({"format_version": 2}))
    with pytest.raises(UserError, match="Upgrade attnlab"):
        make_sweep(tmp_path / "sweep.json")


@pytest.mark.parametrize("name", [name for name in STUDIES if name.startswith("positions")])
def test_each_study_of_positions_can_give_intervals_beyond_training(name):
    sweep = make_sweep(name)
    assert len(sweep.all_variants()) >= 4 and sweep.seeds >= 3 and sweep.lengths


def test_table_3_has_the_papers_rows():
    def row(config):
        model = config.model
        sizes = model.encoder_layers, model.decoder_layers, model.width, model.mlp_width, model.heads
        return *sizes, model.d_k, model.d_v, model.dropout, config.train.label_smoothing, config.train.steps

    base = (6, 6, 512, 2048, 8, 64, 64, 0.1, 0.1, 100_000)
    changes = [{}, *({4: h, 5: 512 // h, 6: 512 // h} for h in (1, 4, 16, 32)), {5: 16}, {5: 32}]
    changes += [*({0: n, 1: n} for n in (2, 4, 8)), {2: 256, 5: 32, 6: 32}, {2: 1024, 5: 128, 6: 128}, {3: 1024}]
    changes += [{3: 4096}, {7: 0}, {7: 0.2}, {8: 0}, {8: 0.2}, {}, {2: 1024, 3: 4096, 4: 16, 7: 0.3, 9: 300_000}]
    points = make_sweep("paper_table3").grid()
    assert [row(point.config) for point in points] == [tuple((dict(enumerate(base)) | c).values()) for c in changes]
    assert points[-2].config.model.position == "learned"


def test_the_search_closes_in_on_the_best_and_leaves_what_diverges():
    axes, history = {"optim.lr": Range(1e-5, 1.0, True), "model.heads": Range(1, 8, False)}, []
    while len(history) < 40:
        for tuned in propose(axes, history, 4, lambda tuned: 8 % tuned["model.heads"] == 0):
            rate = tuned["optim.lr"]
            history.append((tuned, None if rate > 0.02 else -abs(axes["optim.lr"].place(rate) - 0.4)))
    late = [tuned["optim.lr"] for tuned, _ in history[20:]]
    assert sum(1e-4 < rate < 1e-2 for rate in late) >= 14  # Chance would give 8.
    assert {tuned["model.heads"] for tuned, _ in history} <= {1, 2, 4, 8}
    assert len(propose({"model.norm": ("pre", "post")}, [], 4, lambda _: True)) == 2


@pytest.mark.parametrize(
    ("mistake", "advice", "mended", "runs"),
    [
        ({"over": {"seed": "1,2"}, "seeds": 3}, "--over=seed=1,2,3", {"over": {"seed": "1,2,3"}, "seeds": 1}, 3),
        ({"over": {"optim.lr": "1e-3..1e-2"}}, "needs --trials=N", {"trials": 4}, 2),
        ({"trials": 4}, "--over=optim.lr=1e-4..1e-2:log", {"over": {"optim.lr": "1e-4..1e-2:log"}}, 2),
        ({"over": {"optim.lr": "0..1:log"}, "trials": 3}, "write LOW..HIGH,", {"over": {"optim.lr": "0..1"}}, 2),
        (
            {"variants": {"odd": {"model.heads": 3}}},
            "set model.key_size and model.value_size",
            {"over": {"model.key_size": "8", "model.value_size": "8"}},
            1,
        ),
    ],
)
def test_advice_works_when_followed(mistake, advice, mended, runs):
    with pytest.raises(UserError) as refusal:
        make_sweep("small", **mistake)
    assert advice in str(refusal.value)
    assert len(make_sweep("small", **mistake | mended).grid()) == runs
