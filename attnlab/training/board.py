"""TensorBoard's event file. tensorboardX's own writer has a thread that dies on a full disk, and then it hangs."""

import html
import sys
import time
from pathlib import Path
from typing import Any

# tensorboardX imports PyTorch, wherever that is installed, for one type hint. That would take seconds.
_hides_torch = sys.modules.setdefault("torch", None) is None  # type: ignore[arg-type]
try:
    from tensorboardX import summary
    from tensorboardX.event_file_writer import EventsWriter
    from tensorboardX.proto.event_pb2 import Event, SessionLog
finally:
    if _hides_torch:
        del sys.modules["torch"]


class Board:
    def __init__(self, folder: Path, step: int) -> None:
        """TensorBoard will forget what earlier launches logged after `step`."""
        folder.mkdir(exist_ok=True)
        self._writer = EventsWriter(str(folder / "events"))
        self._write(step + 1, file_version="brain.Event:2")
        self._write(step + 1, session_log=SessionLog(status=SessionLog.START))

    def scalar(self, tag: str, value: float, step: int) -> None:
        self._write(step, summary=summary.scalar(tag, value))

    def text(self, tag: str, text: str, step: int) -> None:
        # TensorBoard renders text as Markdown, except inside <pre>.
        self._write(step, summary=summary.text(tag, f"<pre>{html.escape(text)}</pre>"))

    def close(self) -> None:
        self._writer.close()

    def _write(self, step: int, **what: Any) -> None:
        self._writer.write_event(Event(wall_time=time.time(), step=step, **what))
        self._writer.flush()
