"""A run's counters and logged lines. Checkpoints hold the journal; metrics.jsonl and TensorBoard are views of it."""

import io
import json
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

from etils import epath
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.summary.writer.record_writer import RecordWriter

from bert_jax.files import write_whole
from bert_jax.training.hosts import is_first_host
from bert_jax.training.step import Totals

_SECONDS_BETWEEN_WRITES = 10
_SHARE_OF_TIME = 0.005  # long logs are written less often


@dataclass
class Journal:
    step: int = 0
    counts: dict[str, float] = field(default_factory=dict)  # Python numbers, so they never overflow
    unlogged: list[Totals] = field(default_factory=list)  # one for each step since the last line
    lines: list[dict[str, float]] = field(default_factory=list)

    def count(self, amounts: dict[str, float]) -> None:
        for name, amount in amounts.items():
            self.counts[name] = self.counts.get(name, 0) + amount

    def log(self, values: dict[str, float]) -> None:
        self.lines.append({"step": self.step, **self.counts, **values})
        self.unlogged = []


class Logs:
    """Writes the views whole, since a bucket cannot append. So a resumed run logs each step exactly once."""

    def __init__(self, workdir: epath.Path) -> None:
        self.workdir, self.due = workdir, 0.0
        self.text: list[str] = []
        self.events = io.BytesIO()
        self._add_event(Event(file_version="brain.Event:2"))

    def write(self, journal: Journal, now: bool = False) -> None:
        if ((began := time.time()) < self.due and not now) or not is_first_host():
            return
        for line in journal.lines[len(self.text) :]:
            self.text.append(json.dumps(line) + "\n")
            scalars = [{"tag": tag, "simple_value": value} for tag, value in line.items() if tag != "step"]
            self._add_event(Event(step=line["step"], summary={"value": scalars}))
        write_whole(self.workdir / "metrics.jsonl", "".join(self.text))
        # In place: a running TensorBoard keeps the file open, and would not see a new one under the same name.
        (self.workdir / "events.out.tfevents.run").write_bytes(self.events.getvalue())
        self.due = began + max(_SECONDS_BETWEEN_WRITES, (time.time() - began) / _SHARE_OF_TIME)

    @contextmanager
    def written_at_exit(self, journal: Journal) -> Iterator[None]:
        """After a failure too, since the last lines are the ones that explain it."""
        try:
            yield
        except BaseException:
            with suppress(OSError):  # the first error is the one to report
                self.write(journal, now=True)
            raise
        self.write(journal, now=True)

    def _add_event(self, event: Any) -> None:
        event.wall_time = time.time()
        RecordWriter(self.events).write(event.SerializeToString())
