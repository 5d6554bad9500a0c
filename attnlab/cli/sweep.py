"""Trains variants over seeds and hyperparameters, compares them and writes a report. Run it again to resume.

    attnlab-sweep --config=positions_quick --workdir=runs/quick
    attnlab-sweep --config=lm_small --over=model.position=rope,alibi --over=optim.lr=3e-3,0.01 --seeds=3 --workdir=lm
    attnlab-sweep --config=lm_small --over=optim.lr=1e-3..1e-1:log --trials=16 --seeds=3 --workdir=runs/rate
    attnlab-sweep --runs=runs/rope,runs/alibi --workdir=runs/report

Every setting of attnlab-train is a flag here too, as --config.PATH.
"""

import dataclasses
import json
import shlex
import sys
from pathlib import Path
from typing import Any

from absl import flags

from attnlab.cli import command
from attnlab.storage import user_path
from attnlab.sweep_files import SWEEP_FILE, make_sweep
from configs.axes import SETTINGS
from configs.errors import UserError
from configs.studies import STUDIES

_TRAINING_ONLY = (
    "config",
    "init_from",
    "over",
    "seeds",
    "trials",
    "workers",
    "group_size",
    "slurm",
    "dry_run",
    "retrain",
)


def main() -> None:
    parsed = _define_flags()

    def hide_settings() -> None:
        for path in SETTINGS:
            delattr(parsed, f"config.{path}")

    def sweep() -> None:
        workdir = command.required(parsed, "workdir")
        program = Path(sys.argv[0]).name
        launcher = ["python", program] if program.endswith(".py") else [program]
        typed = shlex.join([*launcher, *(word for word in sys.argv[1:] if word != "--retrain")])
        analysis = {name: parsed[name].value for name in ("tune", "baseline", "metric", "lengths")}
        report = (_report_on_runs if parsed.runs is not None else _sweep)(parsed, workdir, analysis, typed)
        if report is None:
            return
        from attnlab.messages import say

        summary = {name: value for name, value in dataclasses.asdict(report).items() if name != "text"}
        print(json.dumps(summary) if parsed.json else report, flush=True)
        say(f"The report is {Path(workdir, 'report.html')}, beside results.csv, .md and .tex, and figures/.")
        if not any(variant["score"] for variant in report.variants):
            command.fail("No variant has a score.", 1)

    command.run(sweep, parsed, __doc__, hide_settings, "Interrupted. The same command resumes.")


def _sweep(parsed: flags.FlagValues, workdir: str, analysis: dict[str, Any], typed: str) -> Any:
    stored = user_path(workdir) / SWEEP_FILE
    described = make_sweep(
        stored if stored.is_file() and not parsed.config else command.required(parsed, "config"),
        command.given(parsed, "config."),
        init_from=parsed.init_from,
        trust_code=parsed.trust_code,
        over=_assignments("over", parsed.over or []),
        seeds=parsed.seeds,
        trials=parsed.trials,
        **analysis,
    )
    from attnlab.cli.cost_table import cost_table
    from attnlab.experiments.coordinator import Resources
    from attnlab.experiments.sweeping import plan_sweep, run_sweep

    slurm = None
    if parsed.slurm is not None:
        slurm = {key: int(x) if x.isdecimal() else x for key, x in _assignments("slurm", parsed.slurm).items()}
    resources = Resources(parsed.workers, parsed.group_size, slurm)
    if not parsed.dry_run:
        return run_sweep(described, workdir, resources, typed if parsed.config else "", parsed.retrain)
    runs = plan_sweep(described, workdir, resources, parsed.retrain)
    print(json.dumps({"runs": runs}) if parsed.json else cost_table(runs))
    if described.trials and not parsed.json:
        seeds = len(described.seed_values) - 1
        print(f"Those are the search's corners. Each variant gets {described.trials} trials, then {seeds} more seeds.")
    return None


def _report_on_runs(parsed: flags.FlagValues, workdir: str, analysis: dict[str, Any], typed: str) -> Any:
    given = [name for name in _TRAINING_ONLY if parsed[name].present]
    if stray := given + [f"config.{path}" for path in command.given(parsed, "config.")]:
        raise UserError(f"--runs reports on runs that exist, so --{stray[0]} does not apply.")
    from attnlab.experiments.existing import report
    from attnlab.runs.finding import between_commas

    names = [name for given in parsed.runs for name in between_commas(given)]
    return report(names, workdir, trust_code=parsed.trust_code, command=typed, **analysis)


def _assignments(flag: str, given: list[str]) -> dict[str, str]:
    found: dict[str, str] = {}
    for each in filter(None, given):
        name, equals, value = each.removeprefix("config.").partition("=")
        if not equals or name in found:
            raise UserError(f"Write --{flag}=NAME=VALUE, once for each name; got --{flag}={each}")
        found[name] = value
    return found


def _define_flags() -> flags.FlagValues:
    parsed = flags.FlagValues()
    own: list[tuple[Any, str, Any, str]] = [
        (
            flags.DEFINE_string,
            "config",
            None,
            f"A study ({', '.join(STUDIES)}), or a config as for training. A Python file may also define get_sweep(). "
            "By default, the sweep that --workdir holds.",
        ),
        (flags.DEFINE_string, "workdir", None, "The sweep's directory: a new one, or one to resume or extend."),
        (
            flags.DEFINE_multi_string,
            "over",
            None,
            "PATH=A,B,C, or PATH=JSON_LIST where values hold commas; repeat it to cross settings. "
            "With --trials, also PATH=LOW..HIGH or PATH=LOW..HIGH:log.",
        ),
        (
            flags.DEFINE_integer,
            "seeds",
            None,
            "How many seeds each setting gets; by default 1. An interval needs more.",
        ),
        (flags.DEFINE_integer, "trials", None, "Search the tuned settings with Optuna: this many trials a variant."),
        (
            flags.DEFINE_list,
            "tune",
            None,
            "The swept settings that are chosen on validation; the rest are compared. By default: ranges, and the "
            "rate, warm-up, decays, clipping, smoothing and dropout. --tune= compares all.",
        ),
        (flags.DEFINE_string, "baseline", None, "The variant that differences are from; by default the first."),
        (
            flags.DEFINE_string,
            "metric",
            None,
            "The score that chooses and ranks, such as bleu or loss; by default the task's first.",
        ),
        (flags.DEFINE_list, "lengths", None, "Also score at these lengths, as attnlab-eval does."),
        (flags.DEFINE_multi_string, "runs", None, "Train nothing, and report on these run directories or patterns."),
        (flags.DEFINE_integer, "workers", 0, "Processes that share the GPUs or the cores; 0 suits the machine."),
        (flags.DEFINE_integer, "group_size", 0, "The most runs on one member axis; 0 suits the device and the model."),
        (flags.DEFINE_multi_string, "slurm", None, "Submit to Slurm. Repeat it for each NAME=VALUE: partition=gpu."),
        (flags.DEFINE_bool, "retrain", False, "Train stale runs again, and keep the old ones under stale/."),
        (flags.DEFINE_bool, "dry_run", False, "Check every run and print its cost. Train nothing."),
        (flags.DEFINE_bool, "json", False, "Print the result as one JSON object."),
    ]
    for define, name, default, meaning in own:
        define(name, default, meaning, flag_values=parsed)
    command.define_init_from(parsed)
    command.define_trust_code(parsed)
    command.define_settings(parsed, SETTINGS)
    return parsed
