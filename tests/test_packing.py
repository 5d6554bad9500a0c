import collections

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from attnlab.data.batches import PackedBatches
from attnlab.data.packing import pack
from attnlab.data.token_arrays import TokenArray
from tests.toys import assert_trees_equal


def numbered(lengths):
    """Every token of example n is n on the source side and -n on the target side."""
    return [
        TokenArray.of([[sign * n] * pair[side] for n, pair in enumerate(lengths)]) for side, sign in enumerate((1, -1))
    ]


def examples_in(batch):
    """(number, source length, target length) for each segment, checking its positions and tokens."""
    source, target = batch
    for row in range(len(source.tokens)):
        assert set(source.segments[row]) - {0} == set(target.segments[row]) - {0}
        for segment in set(source.segments[row]) - {0}:
            slots = [np.flatnonzero(side.segments[row] == segment) for side in batch]
            [number] = {*source.tokens[row, slots[0]], *-target.tokens[row, slots[1]]}
            for side, each in zip(batch, slots, strict=True):
                assert side.positions[row, each].tolist() == (each - each[0]).tolist() == list(range(len(each)))
            yield number, *map(len, slots)


def sentence_lengths(count):
    random = np.random.default_rng(0)
    source = random.lognormal(2.6, 0.4, count)
    return np.ceil([source, source * random.lognormal(0, 0.15, count)]).astype(int).T.tolist()


length = st.integers(1, 12) | st.integers(1, 300)


@given(st.lists(st.tuples(length, length), min_size=1, max_size=80), st.integers(1, 512))
def test_every_example_is_packed_whole_and_once(lengths, batch_tokens):
    sides = numbered(lengths)
    groups = pack(sides, batch_tokens)
    found = [example for rows in groups for example in examples_in(rows.gather(sides, np.arange(len(rows))))]
    assert sorted(found) == [(n, *pair) for n, pair in enumerate(lengths)]


def test_rare_long_examples_get_their_own_shape_and_rows_are_nearly_full():
    batches = PackedBatches(numbered([*sentence_lengths(5000), (200, 190)]), 1024, seed=0)
    assert [rows.slots for rows in batches.groups] == [(64, 64), (200, 200)]
    assert batches.fill > 0.95
    long_step = next(step for step in range(999) if batches.shape_of(step))
    assert (batches[long_step][1].segments > 0).sum() > 0.75 * 1024


def test_every_example_is_visited_equally_often():
    batches = PackedBatches(numbered([*sentence_lengths(1500), (200, 190)]), 512, seed=0)
    steps = round(4 * batches.steps_per_epoch)
    visits = collections.Counter(number for step in range(steps) for number, *_ in examples_in(batches[step]))
    assert len(visits) == 1501
    assert set(visits.values()) <= {3, 4, 5}
    assert collections.Counter(visits.values())[4] > 1400


def test_a_batch_depends_on_the_seed_and_its_number_alone():
    sides = numbered(sentence_lengths(300))
    in_order = PackedBatches(sides, 512, seed=0)
    batches = [in_order[step] for step in range(30)]
    for step in (29, 3, 17):
        assert_trees_equal(PackedBatches(sides, 512, seed=0)[step], batches[step])
    assert len({batch[0].tokens.tobytes() for batch in batches}) == 30
    assert not np.array_equal(PackedBatches(sides, 512, seed=1)[0][0].tokens, batches[0][0].tokens)


def test_long_examples_get_rows_of_about_their_own_length():
    lengths = np.random.default_rng(0).integers(900, 1000, (2, 50)).astype(np.int32)
    batches = PackedBatches([TokenArray(np.zeros(side.sum(), np.uint16), side) for side in lengths], 2048, seed=0)
    assert batches.shapes == [(2, 1024)] and batches.fill > 0.9
