"""What a worker process does for a sweep: plan, check, train or score some runs. Jobs and their answers are JSON."""

import collections
import concurrent.futures
import contextlib
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax

from attnlab import devices
from attnlab.experiments.single import conclude
from attnlab.experiments.worker import group_size
from attnlab.messages import say
from attnlab.plots.curves import draw_loss_curve
from attnlab.runs import resume
from attnlab.runs.directory import RunDirectory
from attnlab.runs.run import Run
from attnlab.storage import digest, write_json, write_text
from attnlab.training.cost import Cost, estimate_cost
from attnlab.training.counting import Counting
from attnlab.training.launch import Launch, check_launch
from attnlab.training.loop import train_group
from attnlab.training.program import Program, make_program, program_key
from attnlab.training.staleness import Checker, Verdict
from configs.errors import UserError
from configs.fields import Role
from configs.paths import from_dict, values

Order = dict[str, Any]  # A run: its `name` for messages, `workdir` and `config`.

_KEPT_PROGRAMS = 3
_LOCK_WAIT = 10  # Seconds. The workers of a sweep that was just killed may still be leaving.
_MEMORY_SHARE = 0.8


class Jobs:
    def __init__(self) -> None:
        devices.configure()
        self._checker = Checker()
        self._programs: dict[tuple[str, int], Program | Counting] = {}
        self._costs: dict[str, Cost] = {}
        self._has_described_data = False
        self._ahead = concurrent.futures.ThreadPoolExecutor(1)
        self._compiling: concurrent.futures.Future[None] | None = None

    def plan(self, runs: list[Order], here: bool) -> dict[str, Any]:
        """Checks every run, and writes to none. `here` says that they will train on devices like this process's."""
        planned: list[dict[str, Any]] = []
        for run in runs:
            try:
                launch = self._launch(run, here)
                cost = self._cost(launch)
            except UserError as error:
                raise UserError(f"{run['name']}: {error}") from None
            if not self._has_described_data:
                say("\n".join(launch.corpus.report))
                self._has_described_data = True
            planned.append(
                {
                    "program": digest(program_key(launch)),
                    "group": digest(_group_key(launch)),
                    "is_over": _is_over(launch),
                    "verdict": self._checker.known_verdict(launch),
                    "step_flops": cost.step_flops,
                    **cost.of_run(launch.config.train.steps),
                }
            )
        return {"runs": planned, "platform": jax.default_backend(), "devices": jax.local_device_count()}

    def check(self, runs: list[Order]) -> list[Verdict]:
        """Replays runs of this sweep, to see whether they are stale."""
        return [self._checker.verdict(self._launch(run, here=False)) for run in runs]

    def check_stored(self, runs: list[Order]) -> list[Verdict]:
        """The same, for runs that are only reported on."""
        return [self._checker.verdict_of_stored(from_dict(run["config"]), RunDirectory(run["workdir"])) for run in runs]

    def train(self, runs: list[Order], then: list[Order]) -> None:
        """Trains `runs` together, as far as their steps and the memory allow, and meanwhile compiles for `then`."""
        with contextlib.ExitStack() as stack:
            for run in runs:
                stack.enter_context(RunDirectory(run["workdir"]).locked(_LOCK_WAIT))
            self._train(runs, then, len(runs))

    def score(self, runs: list[Order], lengths: list[int]) -> None:
        """Writes the test scores of each run, all of one variant, to its `scores` file."""
        for order in runs:
            config, directory = from_dict(order["config"]), RunDirectory(order["workdir"])
            run = Run(directory, "final", self._checker.make_task(directory, config))
            split = "test" if directory.examples("test") else "valid"
            scores = run.task.evaluate(run.params, run.examples(split), lengths, resample=True).scores
            write_json(Path(order["scores"]), {"split": split, "step": run.steps[-1]} | scores)

    def positions(self, runs: list[Order]) -> None:
        for order in runs:
            directory = RunDirectory(order["workdir"])
            views = Run(directory, "final", self._checker.make_task(directory, from_dict(order["config"]))).positions()
            plain = {stack: view._asdict() for stack, view in views.items()}
            write_text(Path(order["file"]), json.dumps(plain, default=lambda x: x.astype(float).round(4).tolist()))

    def _train(self, runs: list[Order], then: list[Order], most: int) -> None:
        concurrent.futures.wait([self._compiling] if self._compiling else [])
        groups = collections.defaultdict(list)
        for run in runs:
            if not _is_over(launch := self._launch(run)):
                self._checker.require_current(launch)  # A job may have waited in a queue while the code changed.
                groups[_group_key(launch)].append((run, launch))
        for group in groups.values():
            size = self._fitting(group[0][1], min(most, len(group)))
            for first in range(0, len(group), size):
                orders, launches = zip(*group[first : first + size], strict=True)
                say(f"Training {'; '.join(order['name'] for order in orders)}")
                try:
                    self._train_together(launches, then if first + size >= len(group) else [])
                    continue
                except devices.OutOfMemory:
                    if len(launches) == 1:
                        raise
                # Outside the handler, whose traceback would keep the group's arrays alive.
                say("Out of memory. Going on in smaller groups.")
                self._train(list(orders), then, len(launches) // 2)

    def _train_together(self, launches: Sequence[Launch], then: list[Order]) -> None:
        def compile_next() -> None:
            if then:
                self._compiling = self._ahead.submit(self._compile, then)

        program = self._program(launches[0], len(launches))
        for member in train_group(program, launches, once_compiled=compile_next):
            if member.diverged:
                say(f"{member.directory.path.name}: {member.diverged}")
            else:
                draw_loss_curve(member.directory)
                conclude(member, on_test=False)

    def _compile(self, runs: list[Order]) -> None:
        """Any error comes again when these runs have their turn."""
        launch = self._launch(runs[0])
        program = self._program(launch, self._fitting(launch, len(runs)))
        if isinstance(program, Program):
            program.compile(launch.step, launch.config.train.steps)

    def _launch(self, run: Order, here: bool = True) -> Launch:
        return check_launch(from_dict(run["config"]), RunDirectory(run["workdir"]), self._checker.prepare, here)

    def _program(self, launch: Launch, members: int) -> Program | Counting:
        key = program_key(launch), members
        self._programs[key] = self._programs.pop(key) if key in self._programs else make_program(launch, members)
        if len(self._programs) > _KEPT_PROGRAMS:
            del self._programs[next(iter(self._programs))]
        return self._programs[key]

    def _cost(self, launch: Launch) -> Cost:
        if (key := program_key(launch)) not in self._costs:
            self._costs[key] = estimate_cost(self._program(launch, 1))
        return self._costs[key]

    def _fitting(self, launch: Launch, wanted: int) -> int:
        """The size of the fewest equal groups that fit the device."""
        if wanted == 1 or launch.config.train.attention == "cudnn":  # cuDNN cannot be mapped over members.
            return 1
        most = max(1, int(_MEMORY_SHARE * devices.memory_bytes() / self._cost(launch).bytes))
        return group_size(wanted, most)


def _group_key(launch: Launch) -> str:
    """Equal for runs that can advance in lockstep."""
    return repr((program_key(launch), launch.step, values(launch.config.train, Role.FREE)))


def _is_over(launch: Launch) -> bool:
    """Whether training again could add nothing: a divergence would only happen again."""
    directory, stored = launch.directory, launch.stored
    if directory.exists and directory.manifest().get("diverged"):
        return not resume.changed_settings(launch.config, directory.config())
    return bool(stored and not launch.damaged and directory.scores() and resume.has_same_scores(launch.config, stored))
