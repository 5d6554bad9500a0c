"""ptb_kn5 beside NLTK's Kneser-Ney model, and its ARPA file in KenLM's reader."""

import math
import time
from collections.abc import Iterator
from pathlib import Path

import attnlab
from attnlab.data.texts import open_text
from benchmarks.harness import REPEATS, Machine, Row, alone, command, timed

_PEER_SECONDS = 10  # NLTK would take hours over the test set, so it scores as much as it can in this time.


def ngrams(machine: Machine) -> Iterator[Row]:
    order, commands = 2 if machine.toy else 5, []
    for repeat in range(1 if machine.toy else REPEATS):
        workdir, empty = machine.scratch / f"kn{repeat}", str(machine.scratch / f"cache{repeat}")
        flags = "--config=ptb_kn5", f"--config.model.order={order}", f"--workdir={workdir}"
        commands.append(command("train.py", *flags, ATTNLAB_CACHE=empty))
    yield Row("ptb_kn5, whole command, empty cache", "s", commands)

    counting, scoring, scores = alone(_time_ours, workdir)
    their_counting, their_scoring = alone(_time_nltk, order, is_peer=True)
    yield Row("count 5-grams", "tokens/s", counting, "NLTK", [their_counting], "NLTK smooths only when it scores")
    yield Row("score 5-grams", "tokens/s", scoring, "NLTK", [their_scoring])

    command("convert.py", f"--workdir={workdir}", "--to=arpa", f"--output={machine.scratch / 'kn.arpa'}")
    kenlm_speeds, theirs = alone(_time_kenlm, machine.scratch / "kn.arpa", is_peer=True)
    if (apart := max(abs(a - b) for a, b in zip(scores, theirs, strict=True))) > 1e-3:
        raise SystemExit(f"KenLM's score of a sentence is {apart} nats from attnlab's.")
    yield Row("score 5-grams", "tokens/s", scoring, "KenLM", kenlm_speeds, f"sentences within {apart:.1g} nats")


def _lines(split: str) -> list[str]:
    return open_text("ptb", split).documents()[0].text.splitlines()


def _time_ours(workdir: Path) -> tuple[list[float], list[float], list[float]]:
    """Counting starts from token ids, as NLTK's does from lists of words. Scoring starts from text."""
    run, lines = attnlab.load(workdir), _lines("test")
    corpus = run.task.prepare(run.config.data)
    counting, _ = timed(lambda: run.task.fit(corpus))
    scoring, scores = timed(lambda: run.score(lines))
    counted, scored = len(corpus.sides[0].tokens), sum(each.tokens for each in scores)
    return [counted / s for s in counting], [scored / s for s in scoring], [each.log_probability for each in scores]


def _time_nltk(order: int) -> tuple[float, float]:
    from nltk.lm import KneserNeyInterpolated
    from nltk.lm.preprocessing import padded_everygram_pipeline

    sentences, model = [line.split() for line in _lines("train")], KneserNeyInterpolated(order)
    started = time.perf_counter()
    model.fit(*padded_everygram_pipeline(order, sentences))
    counting = sum(len(each) + 1 for each in sentences) / (time.perf_counter() - started)
    started, scored = time.perf_counter(), 0
    padded = (["<s>"] * (order - 1) + line.split() + ["</s>"] for line in _lines("test"))
    for *context, word in (words[at - order : at] for words in padded for at in range(order, len(words) + 1)):
        model.score(word, context)
        scored += 1
        if time.perf_counter() - started > _PEER_SECONDS:
            break
    return counting, scored / (time.perf_counter() - started)


def _time_kenlm(arpa: Path) -> tuple[list[float], list[float]]:
    import kenlm

    model, lines = kenlm.Model(str(arpa)), _lines("test")
    seconds, scores = timed(lambda: [model.score(line) * math.log(10) for line in lines])
    return [sum(len(line.split()) + 1 for line in lines) / each for each in seconds], scores
