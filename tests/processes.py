"""The launchers in processes of their own. Each is forked from one that has done the imports, to save seconds."""

import multiprocessing
import os
import runpy
import signal
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).parents[1]

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["attnlab.experiments.single", "attnlab.experiments.sweeping"])


class Launched:
    def __init__(self, script, *arguments, stdin=b"", devices=2, cwd=None):
        self._folder = tempfile.TemporaryDirectory()
        self._streams = [Path(self._folder.name, name) for name in ("in", "out", "err")]
        for path, content in zip(self._streams, (stdin, b"", b""), strict=True):
            path.write_bytes(content)
        argv, environment = [str(ROOT / script), *arguments], os.environ | {"JAX_NUM_CPU_DEVICES": str(devices)}
        self.process = _CONTEXT.Process(target=_run, args=(argv, environment, cwd or Path.cwd(), self._streams))
        self.process.start()

    def until(self, condition):
        """Returns as soon as `condition()` holds, with the process still running."""
        while not condition():
            assert self.process.is_alive(), self._streams[2].read_text()
            time.sleep(0.002)
        return self

    def frozen_when(self, condition):
        """Stops the process at a moment when `condition()` holds. A signal alone may come too late."""
        while True:
            self.until(condition).signal(signal.SIGSTOP)
            time.sleep(0.02)
            if condition():
                return self
            self.signal(signal.SIGCONT)

    def signal(self, number):
        os.kill(self.process.pid, number)
        return self

    def finish(self, status=0):
        """Its standard output and standard error."""
        self.process.join(240)
        self.process.kill()
        with self._folder:
            out, err = (path.read_bytes().decode() for path in self._streams[1:])
        assert self.process.exitcode == status, err
        return out, err


def command(script, *arguments, status=0, **options):
    return Launched(script, *arguments, **options).finish(status)


def _run(argv, environment, cwd, streams):
    import jax

    os.environ.clear()
    os.environ.update(environment)
    os.chdir(cwd)
    jax.config.update("jax_num_cpu_devices", int(environment["JAX_NUM_CPU_DEVICES"]))
    for number, path in enumerate(streams[1:], 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_APPEND), number)
    with streams[0].open() as sys.stdin:
        sys.argv = argv
        runpy.run_path(argv[0], run_name="__main__")
