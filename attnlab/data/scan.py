"""SCAN, generated from the grammar and interpretation function of Lake and Baroni (2018)."""

import itertools
from collections.abc import Iterator


def _verb_phrases() -> Iterator[tuple[str, list[str]]]:
    for verb in ("walk", "look", "run", "jump", "turn"):
        act = [] if verb == "turn" else [f"I_{verb.upper()}"]
        if act:
            yield verb, act
        for direction in ("left", "right"):
            turn = [f"I_TURN_{direction.upper()}"]
            yield f"{verb} {direction}", turn + act
            yield f"{verb} opposite {direction}", turn * 2 + act
            yield f"{verb} around {direction}", (turn + act) * 4


def scan_pairs() -> Iterator[tuple[str, str]]:
    """All 20,910 commands, each with its actions."""
    clauses = [
        (phrase + repetition, " ".join(actions * times))
        for phrase, actions in _verb_phrases()
        for times, repetition in enumerate(("", " twice", " thrice"), 1)
    ]
    yield from clauses
    for (first, first_actions), (second, second_actions) in itertools.product(clauses, repeat=2):
        yield f"{first} and {second}", f"{first_actions} {second_actions}"
        yield f"{first} after {second}", f"{second_actions} {first_actions}"
