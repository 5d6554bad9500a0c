"""Runs that train together on the member axis, and how a sweep's workers get them."""

import threading

import jax
import numpy as np
import pytest

import attnlab
from attnlab import host
from attnlab.experiments import jobs, local
from attnlab.experiments.coordinator import Coordinator, Resources
from attnlab.experiments.sweep_directory import SweepDirectory
from attnlab.runs import checkpoints
from attnlab.runs.directory import RunDirectory
from attnlab.training.cost import estimate_cost
from attnlab.training.launch import check_launch
from attnlab.training.program import Program
from attnlab.training.state import hyperparameters
from configs.paths import values
from tests import toys

MEMBERS = {
    "first": {},
    "poisoned": {"optim.lr": 1e9, "optim.warmup": 0},
    "other": {"seed": 3, "model.dropout": 0.4, "train.label_smoothing": 0.2, "optim": {"lr": 0.003, "warmup": 2}},
}
# Adam would blow the rounding noise of a zero gradient, such as a key bias's, up to a full step.
TEN_STEPS = {"train": {"steps": 10, "eval_every": 10}, "optim.epsilon": 1e-6}


@pytest.fixture(scope="module")
def worker():
    return jobs.Jobs()


def orders(config, folder, members):
    return [
        {"name": name, "workdir": str(folder / name), "config": values(attnlab.make_config(config, changes))}
        for name, changes in members.items()
    ]


def lines(workdir):
    return RunDirectory(workdir).metrics("train")


@pytest.fixture(scope="module")
def together(toy_config, worker, tmp_path_factory):
    folder = tmp_path_factory.mktemp("together")
    worker.train(orders(attnlab.make_config(toy_config, TEN_STEPS), folder, MEMBERS), [])
    return folder


@pytest.mark.parametrize("name", ["first", "other"])
def test_a_member_equals_the_same_config_trained_alone(together, name, tmp_path):
    attnlab.train(attnlab.make_config(together / name / "config.json"), tmp_path)
    assert [line["members"] for line in lines(together / name)] == [3] * 10
    assert [x["loss"] for x in lines(together / name)] == pytest.approx([x["loss"] for x in lines(tmp_path)], abs=1e-4)
    row = toys.rows([[5, 9, 200, 17]], slots=4)
    runs = attnlab.load(together / name), attnlab.load(tmp_path)
    logits = jax.jit(lambda params: runs[0].module.apply({"params": params}, row, row))
    np.testing.assert_allclose(*(logits(run.params) for run in runs), atol=1e-4)


def test_a_nan_in_one_member_changes_no_bit_of_another(together, toy_config, worker, tmp_path):
    assert "not finite" in RunDirectory(together / "poisoned").manifest()["diverged"]
    assert RunDirectory(together / "poisoned").scores() is None
    worker.train(orders(attnlab.make_config(toy_config, TEN_STEPS), tmp_path, MEMBERS | {"poisoned": {"seed": 9}}), [])
    for name in ("first", "other"):
        toys.assert_trees_equal(
            *(checkpoints.restore(RunDirectory(f / name), 10, "weights") for f in (together, tmp_path))
        )


def test_a_member_that_stops_early_leaves_the_rest_to_go_on(toy_config, worker, tmp_path):
    config = attnlab.make_config(
        attnlab.make_config(toy_config, TEN_STEPS), {"train": {"eval_every": 5, "patience": 1}}
    )
    members = {"stuck": {"optim.lr": 1e-30}, "a": {}, "b": {"seed": 1}}
    worker.train(orders(attnlab.make_config(config, {"train.steps": 14}), tmp_path, members), [])
    assert [lines(tmp_path / name)[-1]["step"] for name in members] == [10, 14, 14]
    assert RunDirectory(tmp_path / "stuck").scores()["valid"]["step"] == 5


def test_a_group_that_runs_out_of_memory_goes_on_in_halves(toy_config, worker, tmp_path, monkeypatch):
    compile_step = Program.compile

    def compile_if_small(self, *arguments):
        if self.members > 1:
            raise MemoryError
        return compile_step(self, *arguments)

    monkeypatch.setattr(Program, "compile", compile_if_small)
    worker.train(orders(attnlab.make_config(toy_config, TEN_STEPS), tmp_path, {"a": {}, "b": {"seed": 1}}), [])
    assert [RunDirectory(tmp_path / name).manifest()["compiled"]["members"] for name in "ab"] == [1, 1]
    assert all(RunDirectory(tmp_path / name).scores() for name in "ab")


def test_groups_fit_memory_and_the_next_is_compiled_on_another_thread(toy_config, worker, tmp_path, monkeypatch):
    config, compiles = attnlab.make_config(toy_config, TEN_STEPS), []
    compile_step = Program.compile

    def recorded(self, *arguments):
        compiles.append((self.task.config.model.norm, self.members, threading.current_thread().name == "MainThread"))
        return compile_step(self, *arguments) if compiles[-1][-1] else None

    monkeypatch.setattr(Program, "compile", recorded)
    monkeypatch.setattr(jobs, "_MEMORY_SHARE", 1e-9)
    then = orders(config, tmp_path, {"next": {"model.norm": "post"}})
    worker.train(orders(config, tmp_path, {"a": {}, "b": {"seed": 1}}), then)
    worker.train([], [])  # Waits for the other thread.
    assert compiles == [("pre", 1, True), ("pre", 1, True), ("post", 1, False)]
    assert not (tmp_path / "next").exists()


def test_the_estimated_cost_is_near_the_compilers(text_config, tmp_path):
    sizes = {"model": {"width": 128, "mlp_width": 512}, "train.batch_tokens": 1024, "optim.name": "adamw"}
    program = Program(check_launch(attnlab.make_config(text_config, sizes), RunDirectory(tmp_path)))
    cost, like, task = estimate_cost(program), program.shapes, program.task
    keys = np.zeros((64, 2), np.uint32), np.zeros(2, np.uint32)
    gradient = jax.grad(
        lambda p: task.loss(p, (), program.batches[0], keys, hyperparameters(task.config))[0]["objective"]
    )
    assert cost.step_flops == pytest.approx(jax.jit(gradient).lower(like.params).cost_analysis()["flops"], rel=0.15)
    program.compile(0, 1)
    assert 0.9 < cost.bytes / program.facts()["bytes"] < 3


def plan(platform, count, **run):
    usual = {"is_over": False, "group": "g", "program": "p", "bytes": 1, "step_flops": 6e10}
    return {"platform": platform, "devices": count, "runs": [usual | run]}


@pytest.mark.parametrize(
    ("platform", "count", "flops", "sizes"),
    [("cpu", 2, 6e10, [1] * 18), ("gpu", 1, 6e10, [9, 9]), ("gpu", 4, 6e10, [5, 5, 5, 3]), ("gpu", 1, 9e12, [1] * 18)],
)
def test_small_models_are_grouped_on_a_gpu_and_take_turns_on_a_cpu(
    platform, count, flops, sizes, tmp_path, monkeypatch
):
    planned = plan(platform, count, step_flops=flops)
    monkeypatch.setattr(local.Worker, "ask", lambda *_: {"value": planned})
    coordinator = Coordinator(SweepDirectory(tmp_path), Resources(), 18)
    assert list(map(len, coordinator.groups(coordinator.plan([]) * 18))) == sizes


def test_workers_share_out_the_visible_gpus_or_the_cores(tmp_path, monkeypatch):
    started = []
    monkeypatch.setattr(local, "Worker", lambda log, cores, environment: started.append((list(cores), environment)))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,5,6,7")
    monkeypatch.setattr(host, "usable_cores", lambda: [0, 1, 2, 3, 4])
    for platform, runs in (("gpu", 2), ("cpu", 2), ("tpu", 8)):
        local.LocalPool(plan(platform, 4), runs, 0, tmp_path)
    gpus = [([], {"CUDA_VISIBLE_DEVICES": share}) for share in ("4,5", "6,7")]
    assert started == [*gpus, ([0, 1], {}), ([2, 3], {}), ([], {})]


def test_a_worker_keeps_to_its_program_and_is_told_the_next(tmp_path, monkeypatch):
    asked = []
    monkeypatch.setattr(local.Worker, "ask", lambda _, job: asked.append((job["runs"], job.get("then"))) or job["runs"])
    names = ["a1", "b1", "a2", "b2"]
    queue = [(name[0], {"kind": "train", "runs": name}) for name in names]
    assert local.LocalPool(plan("gpu", 1), 4, 0, tmp_path).run(queue, lambda: None) == names
    assert asked == [("a1", None), ("a2", "b1"), ("b1", None), ("b2", None)]
