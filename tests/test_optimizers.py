import jax
import numpy as np
import optax
import pytest

import attnlab
from attnlab.runs.resume import resolve
from attnlab.training.optimizers import make_optimizer
from attnlab.training.schedules import learning_rate
from attnlab.training.state import hyperparameters
from configs.training import OptimConfig
from tests.toys import assert_trees_close, random_model


def rates(steps, **optim):
    config = resolve(attnlab.make_config("base", {"optim": optim, "train.steps": 109}))
    return learning_rate(config.optim.schedule, np.array(steps), hyperparameters(config))


def test_the_default_schedule_is_the_papers_equation_3():
    steps = np.array([1, 100, 3999, 4000, 4001, 100_000])
    np.testing.assert_allclose(rates(steps), 512**-0.5 * np.minimum(steps**-0.5, steps * 4000**-1.5), rtol=1e-5)


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [("linear", [0.75, 0.5, 0.01]), ("cosine", [0.853553, 0.5, 0.000247]), ("constant", [1, 1, 1])],
)
def test_decays_follow_their_warm_up(schedule, expected):
    found = rates([5, 10, 35, 60, 109], schedule=schedule, lr=1, warmup=10)
    np.testing.assert_allclose(found, [0.5, 1, *expected], atol=1e-6)


def test_a_step_decay_holds_its_rate_and_then_falls_at_each_interval():
    step = {"schedule": "step", "lr": 8, "warmup": 0, "decay_every": 10, "decay_factor": 0.5}
    assert rates([1, 35, 36, 45, 46, 56], decay_after=35, **step).tolist() == [8, 8, 4, 4, 2, 1]
    assert rates([10, 11, 21], **step).tolist() == [8, 4, 2]


def matrices(params):
    return jax.tree.map(lambda x: x.ndim > 1, params)


def optax_muon():
    def dimensions(params):
        kernel = optax.contrib.MuonDimensionNumbers()
        return jax.tree.map_with_path(lambda path, _: kernel if path[-1].key == "kernel" else None, params)

    muon = optax.contrib.muon(0.01, weight_decay=0.1, consistent_rms=0.2, muon_weight_dimension_numbers=dimensions)
    rest = optax.adamw(0.01, 0.9, 0.98, 1e-9, weight_decay=0.1, mask=matrices)
    # optax.contrib.muon ties its Adam's Nesterov switch to Muon's, so only its kernels are compared.
    return muon, rest


@pytest.mark.parametrize("name", ["adam", "adamw", "muon"])
def test_optimisers_equal_optaxs_own(name):
    params = random_model(encoder_layers=1, decoder_layers=1)[1]["params"]
    muon, adamw = optax_muon()

    @jax.jit(static_argnums=0)
    def three_steps(optimizer, params):
        def step(carry, n):
            updates, state = optimizer.update(jax.tree.map(lambda x: jax.numpy.sin(x * n), params), carry[1], carry[0])
            return (optax.apply_updates(carry[0], updates), state), None

        return jax.lax.scan(step, (params, optimizer.init(params)), np.arange(1.0, 4.0))[0][0]

    expected = three_steps(optax.adam(0.01, 0.9, 0.98, 1e-9) if name == "adam" else adamw, params)
    if name == "muon":
        expected = jax.tree.map_with_path(
            lambda path, by_muon, by_adam: by_muon if path[-1].key == "kernel" else by_adam,
            three_steps(muon, params),
            expected,
        )
    ours = make_optimizer(OptimConfig(name=name), 0.01, 0.0 if name == "adam" else 0.1)
    assert_trees_close(three_steps(ours, params), expected)


def test_muon_shared_over_devices_equals_muon_on_one():
    random, config = np.random.default_rng(0), OptimConfig(name="muon")
    shapes = {"a": (4, 6), "b": (4, 6), "c": (4, 6), "d": (5, 3)}
    params = {name: {"kernel": np.float32(random.normal(size=shape))} for name, shape in shapes.items()}

    def two_updates(axis):
        optimizer = make_optimizer(config, 0.1, 0.0, axis)
        first, state = optimizer.update(params, optimizer.init(params), params)
        return optimizer.update(first, state, params)

    shared = jax.pmap(lambda _: two_updates("devices"), "devices")(np.zeros(2))
    for device in (0, 1):
        assert_trees_close(jax.tree.map(lambda x, device=device: x[device], shared), two_updates(None))
