"""A comparison's tables, as plain text in cells. Each format escapes them in its own way."""

import statistics
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from attnlab.experiments.comparison import Comparison, Standing
from attnlab.experiments.report.digits import digits_for, digits_of
from attnlab.experiments.report.finding import verdict
from attnlab.experiments.results import Result
from configs.metrics import FOOTNOTES, METRICS
from configs.sweeps import describe, swept_values


class Table(NamedTuple):
    caption: str
    header: list[str]
    rows: list[list[str]]
    numeric: list[bool]


# A title, a cell for each item, and whether they are numbers. A column with nothing in it is left out.
Column = tuple[str, Callable[[Any], str], bool]


def tables(comparison: Comparison) -> dict[str, Table]:
    found = {"ranking": _ranking(comparison)}
    if comparison.scored:
        found["scores"] = _all_scores(comparison)
        for index, metric in enumerate(comparison.length_metrics if comparison.lengths else ()):
            found[f"length_{index}"] = _by_length(comparison, metric)
        found["cost"] = _cost(comparison)
    if lost := [run for run in comparison.results if run.error or run.status != "finished"]:
        columns: list[Column] = [
            ("run", lambda run: str(run.point), False),
            ("status", lambda run: run.status, False),
            ("error", lambda run: run.error, False),
        ]
        found["failures"] = _table("Runs that failed or did not finish.", lost, columns)
    return found


def rows(comparison: Comparison) -> list[dict[str, Any]]:
    """One for each run. A score under its bare name is on the test set, and only chosen runs have those."""

    def scores(prefix: str, of: dict[str, Any], suffix: str = "") -> dict[str, Any]:
        return {f"{prefix}{name}{suffix}": of[name] for name in METRICS if of.get(name) is not None}

    def row(run: Result) -> dict[str, Any]:
        cells = {"variant": str(run.point.variant), **swept_values(run.point.config, comparison.paths)}
        cells |= {"seed": run.seed, "status": run.status, "chosen": bool(run.test), "step": run.valid.get("step")}
        cells |= scores("valid_", run.valid) | scores("", run.test if run.test.get("split") == "test" else {})
        for length, each in run.test.get("lengths", {}).items():
            cells |= scores("", each, f"@{length}")
        return cells

    def ending(run: Result) -> dict[str, Any]:
        cost = {"parameters": run.manifest.get("parameters"), "tokens_per_second": run.tokens_per_second()}
        return cost | {"workdir": str(run.directory.path), "error": run.error}

    every = [row(run) for run in comparison.results]
    names = dict.fromkeys(name for each in sorted(every, key=len, reverse=True) for name in each)
    return [names | each | ending(run) for each, run in zip(every, comparison.results, strict=True)]


def _ranking(comparison: Comparison) -> Table:
    metric, title = comparison.metric, METRICS[comparison.metric].title
    digits = digits_of(comparison, metric)
    validation_means = {
        standing.name: statistics.fmean(run.valid[metric] for run in standing.chosen) for standing in comparison.scored
    }
    validation_digits = digits_for(metric, validation_means.values())
    shows_validation = comparison.split == "test" and comparison.is_comparable_on_validation(metric)

    def of_difference(cell: Callable[[Any], str]) -> Callable[[Standing], str]:
        return lambda each: cell(each.difference) if each.difference else ""

    def seeds(each: Standing) -> str:
        return f"{len(each.chosen)}{'' if not each.difference or each.difference.paired else ', unpaired'}"

    def validation(each: Standing) -> str:
        return validation_digits.number(validation_means[each.name]) if each.chosen else "-"

    def p_value(p: float | None) -> str:
        return "" if p is None else "<0.001" if p < 0.001 else f"{p:.3f}"

    def item_interval(items: Any) -> str:
        return f"{digits.number(items.low, True)} to {digits.number(items.high, True)}" if items else ""

    columns: list[Column] = [
        ("variant", lambda each: each.name, False),
        ("chosen", lambda each: describe(each.tuned), False),
        ("seeds", seeds, True),
        ("validation", validation if shows_validation else lambda _: "", True),
        (comparison.split, lambda each: digits.with_interval(each.score(metric)), True),
        ("difference", of_difference(lambda d: digits.with_interval(d.estimate, signed=True)), True),
        ("Holm p", of_difference(lambda d: p_value(d.p_holm)), True),
        ("over items", of_difference(lambda d: item_interval(d.items)), True),
        ("verdict", lambda each: verdict(each, comparison) if len(comparison.standings) > 1 else "", False),
    ]
    caption = f"{_capital(title)}, {'higher' if METRICS[metric].sign > 0 else 'lower'} is better."
    if not comparison.is_fair:
        caption += " These scores are not of one kind, and are not ranked."
    if any(len(each.chosen) > 1 for each in comparison.scored):
        caption += " Means over seeds, with 95% t intervals where the seeds differ."
    if any(each.difference for each in comparison.scored):
        caption += (
            f" Differences are from {comparison.baseline}, paired by seed."
            " Over items: the 95% interval of a paired bootstrap."
        )
    if any(each.difference and each.difference.is_constant for each in comparison.scored):
        caption += " Where the seed changes neither score, that test alone gives the verdict."
    return _table(caption, comparison.standings, columns)


def _all_scores(comparison: Comparison) -> Table:
    def column(metric: str) -> Column:
        digits = digits_of(comparison, metric)
        return METRICS[metric].title, lambda standing: digits.with_interval(standing.score(metric)), True

    tests = [standing.chosen[0].test for standing in comparison.scored]
    metrics = [metric for metric in METRICS if any(metric in test for test in tests)]
    caption = f"Every {comparison.split} score. Loss is in nats per token."
    if not comparison.is_fair:
        caption += " Each row stands alone, because the variants cannot be compared."
    elif unlike := [metric for metric in metrics if not comparison.is_comparable(metric)]:
        metrics = [metric for metric in metrics if metric not in unlike]
        titles = ", ".join(METRICS[metric].title for metric in unlike)
        caption += f" Not of one kind for all variants, and so only in results.csv: {titles}."
    for key, title in FOOTNOTES.items():
        if key in tests[0]:
            caption += f" {title}: {_for_each_variant(comparison, [test[key] for test in tests])}."
    return _table(caption, comparison.scored, [_NAME, *map(column, metrics)])


def _by_length(comparison: Comparison, metric: str) -> Table:
    def column(length: str) -> Column:
        digits = digits_of(comparison, metric, length)
        return length, lambda standing: digits.with_interval(standing.score(metric, length)), True

    def strides(test: dict[str, Any]) -> str:
        return ", ".join(str(scores.get("stride", "-")) for scores in test["lengths"].values())

    tests = [standing.chosen[0].test for standing in comparison.scored]
    if "lengths_of" in tests[0]:
        how = f"in groups of up to so many {tests[0]['lengths_of']} tokens"
    elif metric == "sliding_loss":
        moves = _for_each_variant(comparison, list(map(strides, tests)))
        how = f"on the same tokens, in windows of each length that move by {moves}"
    else:
        how = "on the same tokens, in non-overlapping windows of each length"
    trained = sorted({test["trained_length"] for test in tests})
    caption = f"{_capital(METRICS[metric].title)} {how}. The trained length is {' or '.join(map(str, trained))}."
    table = _table(caption, comparison.scored, [_NAME, *map(column, comparison.lengths)])
    if any("-" in row for row in table.rows):
        caption += " A dash: the length cannot be represented, or has no pairs."
    return table._replace(caption=caption)


def _for_each_variant(comparison: Comparison, notes: Sequence[str]) -> str:
    """The note that all the scored variants share, or else each note with those that it is true of."""
    names: dict[str, list[str]] = {}
    for standing, note in zip(comparison.scored, notes, strict=True):
        names.setdefault(note, []).append(standing.name)
    if len(names) == 1:
        return notes[0]
    return "; ".join(f"{note} ({' | '.join(variants)})" for note, variants in names.items())


def _cost(comparison: Comparison) -> Table:
    def speed(each: Standing) -> str:
        speeds = list(filter(None, (run.tokens_per_second() for run in each.chosen)))
        return f"{statistics.median(speeds):,.0f}" if speeds else ""

    def of_step(cell: Callable[[dict[str, Any]], str]) -> Callable[[Standing], str]:
        return lambda each: cell(step) if (step := each.chosen[0].manifest.get("compiled")) else ""

    def devices(each: Standing) -> str:
        kinds = each.chosen[0].manifest["devices"]
        return f"{len(kinds)} x {kinds[0]}"

    columns: list[Column] = [
        _NAME,
        ("parameters", lambda each: f"{each.chosen[0].manifest['parameters']:,}", True),
        ("tokens/s", speed, True),
        ("MiB", of_step(lambda step: f"{step['bytes'] / step['members'] / 2**20:,.0f}"), True),
        ("group", of_step(lambda step: str(step["members"])), True),
        ("kernels", of_step(lambda step: f"{step['attention']}, {step['precision']}"), False),
        ("devices", devices, False),
    ]
    caption = (
        "Cost in training. Speed is the median of real target tokens a second, summed over the runs of a group. "
        "Memory is what the compiler reserves for one run on each device."
    )
    return _table(caption, comparison.scored, columns)


_NAME: Column = ("variant", lambda each: each.name, False)


def _table(caption: str, items: Sequence[Any], columns: Sequence[Column]) -> Table:
    filled = [(title, [cell(item) for item in items], numeric) for title, cell, numeric in columns]
    titles, cells, numeric = zip(*(column for column in filled if any(column[1])), strict=True)
    return Table(caption, list(titles), list(map(list, zip(*cells, strict=True))), list(numeric))


def _capital(title: str) -> str:
    return title.capitalize() if title.islower() else title
