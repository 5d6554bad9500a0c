"""A worker process: a job on each line of standard input, and its answer on a line of standard output.

Training happens only in workers. So a crash loses one group, and the sweep itself holds no accelerator.
"""

import contextlib
import json
import math
import os
import queue
import signal
import sys
import threading
import traceback
from typing import Any

from attnlab.host import collect_rarely
from configs.errors import UserError

Job = dict[str, Any]  # `kind`, a method of Jobs, and that method's arguments.


def group_size(runs: int, most: int) -> int:
    """Of the fewest groups of at most `most`, if they are as equal as can be."""
    return math.ceil(runs / math.ceil(runs / most))


def answer(jobs: Any, job: Job) -> dict[str, Any]:
    """A `value`, or an `error`."""
    try:
        return {"value": getattr(jobs, job["kind"])(**{name: x for name, x in job.items() if name != "kind"})}
    except UserError as error:
        return {"error": str(error), "is_users": True}
    except Exception as error:
        traceback.print_exc()
        return {"error": f"{type(error).__name__}: {error}"[:500], "is_users": False}


def serve(cores: list[int]) -> None:
    if cores and hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, cores)
    collect_rarely()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the sweep's to handle.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # What a user's code prints is no answer.
    waiting: queue.SimpleQueue[str] = queue.SimpleQueue()

    def listen() -> None:
        for line in sys.stdin:
            waiting.put(line)
        os._exit(0)  # The sweep has ended or was killed. Every file is safe to leave at any moment.

    threading.Thread(target=listen, daemon=True).start()
    from attnlab.experiments.jobs import Jobs

    jobs = Jobs()
    with contextlib.suppress(KeyboardInterrupt):  # Training has saved its runs by then.
        while True:
            print(json.dumps(answer(jobs, json.loads(waiting.get()))), file=answers, flush=True)
    os._exit(130)


if __name__ == "__main__":
    serve([int(core) for core in sys.argv[1:]])
