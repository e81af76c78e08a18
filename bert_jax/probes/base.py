"""What the probes share: their settings, their notes, and a folder for the result."""

import abc
import dataclasses
import json
import time
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, TypeVar

import numpy as np
from etils import epath

from bert_jax.batches.hashing import fold, seed_key
from bert_jax.errors import UserError
from bert_jax.files import PathLike, read_record, to_path, write_record
from bert_jax.pretrained.model import Model
from bert_jax.training.hosts import once
from bert_jax.training.workdir import digest, exclusive, provenance, require_folder

Item = TypeVar("Item")


@dataclass(eq=False)
class Probe(abc.ABC):
    """Making one reads and checks its files. Its fields are its options."""

    name: ClassVar[str]
    metric: ClassVar[str]  # the headline
    origin: ClassVar[str]  # where users get the published set
    folder_names: ClassVar[str]  # a pattern for that set's folder, in lower case and without punctuation

    data: PathLike
    limit: int = 0  # rows of each paradigm or relation, or training sentences; 0 takes all
    seed: int = 0
    encoding: str = "utf-8"

    def __post_init__(self) -> None:
        self.require_counts(limit=0, seed=0)
        self.notes: list[str] = []
        try:
            self.fingerprint = digest(json.dumps([self.name, self.read()]).encode())
        except UserError as error:  # the readers name pre-training's setting
            raise UserError(str(error).replace("data.encoding", "--encoding")) from error

    @abc.abstractmethod
    def read(self) -> Any:
        """Keeps what the files hold. Returns, as JSON values, all that decides the scores but the model."""

    @abc.abstractmethod
    def score(self, model: Model, folder: epath.Path | None) -> dict[str, Any]:
        """The result's `metrics` and `notes`, and any details."""

    def objection(self, model: Model) -> str:
        """Why this model cannot have a score, if it cannot."""
        return ""

    def run(self, model: Model, folder: PathLike | None = None) -> dict[str, Any]:
        """A folder that already has this result gives it back."""
        if folder is None:
            return self._result(model, None)
        require_folder(path := to_path(folder))
        with exclusive(path):
            once(self._claim, path, model)
            if not once((path / "result.json").exists):
                once(write_record, path / "result.json", self._result(model, path))
            return once(read_record, path / "result.json")

    def _result(self, model: Model, folder: epath.Path | None) -> dict[str, Any]:
        began, objection = time.perf_counter(), self.objection(model)
        reasons = [objection.replace(model.name, "The model", 1)]  # so that a report says it once for all runs
        scored: dict[str, Any] = {"metrics": {}, "notes": reasons} if objection else self.score(model, folder)
        closing = {"fingerprint": self.fingerprint, "seconds": time.perf_counter() - began}
        return {"probe": self.name, "metric": self.metric, **scored, "notes": self.notes + scored["notes"], **closing}

    def _claim(self, folder: epath.Path, model: Model) -> None:
        names = sorted(child.name for child in folder.iterdir() if not child.name.startswith("."))
        if not (others := [name for name in names if name not in ("probe.json", "failure.json")]):
            options = json.loads(json.dumps(dataclasses.asdict(self), default=str))
            record = {"probe": self.name, "fingerprint": self.fingerprint, "options": options, "model": model.origin}
            write_record(folder / "probe.json", record | provenance())
        elif "probe.json" not in names:
            raise UserError(f"{folder} holds {others[0]} but is not a probe's folder. Use a new or empty --workdir.")
        held = read_record(folder / "probe.json")
        if held["fingerprint"] != self.fingerprint:
            raise UserError(f"{folder} holds a {held['probe']} probe on other data or options. Use another --workdir.")
        if held["model"]["fingerprint"] != model.fingerprint:
            raise UserError(
                f"{folder} holds a probe of other weights ({held['model']['name']}). Use another --workdir."
            )

    def require_counts(self, **least: int) -> None:
        for name, low in least.items():
            if not isinstance(value := getattr(self, name), int) or not low <= value < 2**32:
                raise UserError(f"--{name} must be a whole number from {low} to {2**32 - 1}, not {value!r}.")

    def sample(self, items: Sequence[Item], limit: int) -> list[Item]:
        """At most `limit`, in their own order. A higher limit keeps all that a lower one did."""
        shuffled = fold(seed_key(self.seed), "sample", np.arange(len(items))).argsort()
        return [items[index] for index in np.sort(shuffled[: limit or None])]


def left_out(things: str, counts: Mapping[str, int]) -> list[str]:
    """A note for each reason that has a count."""
    return [f"{things} left out because {reason}: {count:,}." for reason, count in counts.items() if count]


def look_alike(names: Iterable[str]) -> list[str]:
    """A slip in a group's name makes a group of one row, which then weighs as much as any other."""
    firsts: dict[str, str] = {}
    pairs = [
        (firsts.setdefault(unicodedata.normalize("NFKC", name).casefold().strip("."), name), name) for name in names
    ]
    return [
        f"{first!r} and {name!r} are scored apart. Spell them alike to join them."
        for first, name in pairs
        if first != name
    ]
