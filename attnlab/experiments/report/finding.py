"""A comparison in words. It claims only what the statistics allow."""

from collections.abc import Sequence

from attnlab.experiments.comparison import Comparison, Standing
from attnlab.experiments.statistics import Estimate
from configs.metrics import METRICS
from configs.sweeps import describe

_MOST_NAMED = 6


def number(value: float, metric: str, signed: bool = False) -> str:
    return format(value, f"{'+' if signed else ''}z.{METRICS[metric].decimals}f")


def with_interval(score: Estimate | None, metric: str, signed: bool = False) -> str:
    if score is None:
        return "-"
    return number(score.mean, metric, signed) + ("" if score.margin is None else f" ± {number(score.margin, metric)}")


def verdict(standing: Standing, comparison: Comparison) -> str:
    """Of one variant against the baseline."""
    difference = standing.difference
    if not standing.chosen:
        return "failed" if any(run.error for run in standing.runs) else "unfinished"
    if standing.name == comparison.baseline:
        return "baseline"
    if difference is None:
        return "not compared"
    if difference.p is None:
        return "needs more seeds"
    if difference.is_clear:
        return "better" if METRICS[comparison.metric].sign * difference.estimate.mean > 0 else "worse"
    return "within test-set noise" if difference.holds_over_seeds else "cannot separate"


def sentences(comparison: Comparison) -> list[str]:
    """The first is the headline."""
    if not comparison.scored:
        return ["There is no result: every variant has a run that failed or did not finish."]
    found = _of_the_leader(comparison) + _of_the_baseline(comparison) + _of_lengths(comparison)
    if lost := [each.name for each in comparison.standings if not each.chosen]:
        found.append(f"There is no score for {_listing(lost)}, because of runs that failed or did not finish.")
    return found


def _of_the_leader(comparison: Comparison) -> list[str]:
    leader, metric, count = comparison.scored[0], comparison.metric, len(comparison.scored)
    what, seeds = f"{comparison.split} {METRICS[metric].title}", len(leader.chosen)
    score = with_interval(leader.score(metric), metric)
    over = f" (mean and 95% interval over {seeds} seeds)" if seeds > 1 else ""
    tuned = f", with {describe(leader.tuned)} chosen on validation" if leader.tuned else ""
    more = ["One seed gives no interval. Train three, or better five: in a sweep, --seeds adds only the new runs."]
    if count == 1:
        of = f" of {leader.name}" if len(comparison.standings) > 1 else ""
        return [f"The {what}{of} is {score}{over}{tuned}.", *(more if seeds == 1 else [])]
    detail = f"The {what} of {leader.name} is {score}{over}{tuned}."
    if not comparison.is_fair:
        return ["These variants cannot be compared: their scores are not of one kind.", detail]
    if seeds == 1:
        return [f"{leader.name} has the best {what}, but one seed cannot separate it from the others.", detail, *more]
    if comparison.winner:
        others = f"each of the other {count - 1} variants" if count > 2 else comparison.scored[1].name
        return [f"{leader.name} has the best {what}, and clearly beats {others}.", detail]
    rivals = _listing(comparison.rivals, "or")
    return [f"{leader.name} has the best mean {what}, but the data cannot separate it from {rivals}.", detail]


def _of_the_baseline(comparison: Comparison) -> list[str]:
    names: dict[str, list[str]] = {}
    for each in comparison.scored:
        names.setdefault(verdict(each, comparison), []).append(each.name)
    parts = [
        f"{_listing(names[word])} {'is' if len(names[word]) == 1 else 'are'} {word}"
        for word in ("better", "worse")
        if word in names
    ]
    if unclear := names.get("cannot separate", []) + names.get("within test-set noise", []):
        parts.append(f"the data cannot separate {_listing(unclear, 'or')} from it")
    if not parts or len(comparison.scored) < 3:
        return []
    return [f"Against the baseline, {comparison.baseline}: {'; '.join(parts)}."]


def _of_lengths(comparison: Comparison) -> list[str]:
    """Only describes: these scores are not tested."""
    if not comparison.lengths or len(comparison.scored) < 2 or not comparison.is_fair:
        return []
    longest, metric = comparison.lengths[-1], comparison.length_metrics[0]
    trained = max(each.chosen[0].test["trained_length"] for each in comparison.scored)
    scores = [(score, each.name) for each in comparison.scored if (score := each.score(metric, longest))]
    if int(longest) <= trained or len(scores) < 2:
        return []
    scores.sort(key=lambda each: -METRICS[metric].sign * each[0].mean)
    start = f"At length {longest}, beyond the trained {trained}, the {METRICS[metric].title}"
    if number(scores[0][0].mean, metric) == number(scores[-1][0].mean, metric):
        return [f"{start} is {number(scores[0][0].mean, metric)} for all."]
    best, worst = (f"{with_interval(score, metric)} ({name})" for score, name in (scores[0], scores[-1]))
    return [f"{start} ranges from {best} to {worst}."]


def _listing(names: Sequence[str], joint: str = "and") -> str:
    shown = [f"[{name}]" if "," in name else name for name in names]
    if len(shown) > _MOST_NAMED:
        shown[_MOST_NAMED - 1 :] = [f"{len(shown) - _MOST_NAMED + 1} others"]
    return f" {joint} ".join(filter(None, [", ".join(shown[:-1]), shown[-1]]))
