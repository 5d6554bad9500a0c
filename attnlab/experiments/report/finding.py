"""A comparison in words. It claims only what the statistics allow."""

from collections.abc import Sequence

from attnlab.experiments.comparison import Comparison, Standing
from attnlab.experiments.report.digits import digits_of
from attnlab.experiments.statistics import Estimate, is_tie
from configs.metrics import METRICS
from configs.sweeps import describe

_MOST_NAMED = 6


def verdict(standing: Standing, comparison: Comparison) -> str:
    """Of one variant against the baseline."""
    difference = standing.difference
    if not standing.chosen:
        return "failed" if any(run.error for run in standing.runs) else "unfinished"
    if standing.has_infinite_loss:
        return "infinite loss"
    if standing.name == comparison.baseline:
        return "baseline"
    if difference is None:
        return "not compared"
    if difference.estimate.mean == 0:
        return "tie"
    if difference.p is None and not difference.is_constant:
        return "needs more seeds"
    if difference.is_clear:
        return "better" if METRICS[comparison.metric].sign * difference.estimate.mean > 0 else "worse"
    return "within test-set noise" if difference.holds_over_seeds or difference.is_constant else "cannot separate"


def sentences(comparison: Comparison) -> list[str]:
    """The first is the headline."""
    if not comparison.scored:
        return ["There is no result: every variant has a run that failed or did not finish."]
    found = _of_the_leader(comparison) + _of_the_baseline(comparison) + _of_lengths(comparison)
    if lost := [each.name for each in comparison.standings if not each.chosen]:
        found.append(f"There is no score for {_listing(lost)}, because of runs that failed or did not finish.")
    return found


def _of_the_leader(comparison: Comparison) -> list[str]:
    leader = comparison.scored[0]
    count = len(comparison.scored)
    what = f"{comparison.split} {METRICS[comparison.metric].title}"
    score = _score_in_words(leader, comparison)
    if count == 1:
        of = f" of {leader.name}" if len(comparison.standings) > 1 else ""
        return [f"The {what}{of} is {score}.", *_seed_advice([leader])]
    if not comparison.is_fair:
        return ["These variants cannot be compared: their scores are not of one kind."]
    if len(comparison.leaders) > 1:
        tied = _listing([standing.name for standing in comparison.leaders])
        mean = digits_of(comparison, comparison.metric).number(leader.mean(comparison.metric))
        ahead = ", ahead of the others" if len(comparison.leaders) < count else ""
        return [f"{tied} tie, with a {what} of {mean}{ahead}.", *_seed_advice(comparison.leaders)]
    detail = f"The {what} of {leader.name} is {score}."
    if comparison.winner:
        others = f"each of the other {count - 1} variants" if count > 2 else comparison.scored[1].name
        return [f"{leader.name} has the best {what}, and clearly beats {others}.", detail]
    contenders = [leader, *(standing for standing in comparison.scored if standing.name in comparison.rivals)]
    if advice := _seed_advice(contenders):
        return [f"{leader.name} has the best {what}, but one seed cannot separate it from the others.", detail, *advice]
    rivals = _listing(comparison.rivals, "or")
    return [f"{leader.name} has the best mean {what}, but the data cannot separate it from {rivals}.", detail]


def _score_in_words(standing: Standing, comparison: Comparison) -> str:
    score = standing.score(comparison.metric)
    words = digits_of(comparison, comparison.metric).with_interval(score)
    seeds = len(standing.chosen)
    if score and score.margin is not None:
        words += f" (mean and 95% interval over {seeds} seeds)"
    elif seeds > 1:
        words += f" (the same under each of {seeds} seeds)"
    return words + (f", with {describe(standing.tuned)} chosen on validation" if standing.tuned else "")


def _seed_advice(standings: Sequence[Standing]) -> list[str]:
    """More seeds would tell nothing new of a model that is counted."""
    if any(len(s.chosen) == 1 and s.chosen[0].point.config.model.has_gradients for s in standings):
        return ["One seed gives no interval. Train three, or better five: in a sweep, --seeds adds only the new runs."]
    return []


def _of_the_baseline(comparison: Comparison) -> list[str]:
    names: dict[str, list[str]] = {}
    for each in comparison.scored:
        names.setdefault(verdict(each, comparison), []).append(each.name)
    parts = [
        f"{_listing(names[word])} {'is' if len(names[word]) == 1 else 'are'} {word}"
        for word in ("better", "worse")
        if word in names
    ]
    if "tie" in names:
        parts.append(f"{_listing(names['tie'])} {'ties' if len(names['tie']) == 1 else 'tie'} with it")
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
    finite = [standing for standing in comparison.scored if not standing.has_infinite_loss]
    scores = [(score, standing.name) for standing in finite if (score := standing.score(metric, longest))]
    if int(longest) <= trained or len(scores) < 2:
        return []
    scores.sort(key=lambda scored: -METRICS[metric].sign * scored[0].mean)
    digits = digits_of(comparison, metric, longest)

    def with_names(end: Estimate) -> str:
        names = [name for score, name in scores if is_tie(score.mean, end.mean)]
        return f"{digits.with_interval(end) if len(names) == 1 else digits.number(end.mean)} ({_listing(names)})"

    best = scores[0][0]
    worst = scores[-1][0]
    start = f"At length {longest}, beyond the trained {trained}, the {METRICS[metric].title}"
    if is_tie(best.mean, worst.mean):
        who = "all" if len(scores) == len(comparison.scored) else _listing([name for _, name in scores])
        return [f"{start} is {digits.number(best.mean)} for {who}."]
    return [f"{start} ranges from {with_names(best)} to {with_names(worst)}."]


def _listing(names: Sequence[str], joint: str = "and") -> str:
    shown = [f"[{name}]" if "," in name else name for name in names]
    if len(shown) > _MOST_NAMED:
        shown[_MOST_NAMED - 1 :] = [f"{len(shown) - _MOST_NAMED + 1} others"]
    return f" {joint} ".join(filter(None, [", ".join(shown[:-1]), shown[-1]]))
