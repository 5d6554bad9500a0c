"""The commands' entry points. This file imports almost nothing, so that it is ready before the earliest Ctrl-C."""

import importlib
import signal


def train() -> None:
    _launch("train")


def evaluate() -> None:
    _launch("evaluate")


def predict() -> None:
    _launch("predict")


def sweep() -> None:
    _launch("sweep")


def convert() -> None:
    _launch("convert")


def _launch(command: str) -> None:
    # Until the command has work to save, Ctrl-C just ends it. Python's own handler would print a traceback.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    importlib.import_module(f"attnlab.cli.{command}").main()
