"""Orbax checkpoints, written in the background. Each holds the weights, the optimiser's state and the journal."""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp
from etils import epath

from bert_jax.console import say
from bert_jax.errors import DiskFull, UserError
from bert_jax.files import is_local
from bert_jax.training.hosts import total
from bert_jax.training.journal import Journal
from bert_jax.training.step import State

# TensorStore raises ValueError for everything, and begins its message with a status.
_NOT_THE_FILES_FAULT = re.compile(r"\b(PERMISSION_DENIED|UNAUTHENTICATED|UNAVAILABLE|\w+_EXHAUSTED|DEADLINE_EXCEEDED):")


class Checkpoints:
    def __init__(self, workdir: epath.Path, keep: int) -> None:
        self.folder, self.keep = workdir / "checkpoints", keep
        options = ocp.CheckpointManagerOptions(max_to_keep=keep or None, cleanup_tmp_directories=True)
        self.manager = ocp.CheckpointManager(self.folder, options=options)

    def restore(self, shapes: State) -> tuple[State, Journal] | None:
        """The newest checkpoint that opens, laid out as `shapes` whatever devices saved it. None for a new run."""
        steps = sorted(self.manager.all_steps(), reverse=True)
        for step in steps:
            checkpoint, restored, fault, is_out_of_reach = self.folder / str(step), None, "on another host", False
            try:
                restored = _read_state(checkpoint, shapes)
            except Exception as error:  # Orbax has no one type for a damaged file
                is_passing = isinstance(error, PermissionError | ConnectionError | MemoryError | TimeoutError)
                fault, is_out_of_reach = _first_line(error), is_passing or bool(_NOT_THE_FILES_FAULT.search(str(error)))
            # A host reads only its own shards, so it may be alone in meeting a fault.
            hosts = total({"failed": int(not restored), "out of reach": int(is_out_of_reach)})
            if hosts["out of reach"]:
                raise UserError(f"Cannot read {checkpoint} now: {fault}")
            if not hosts["failed"]:
                say(f"Resuming from {checkpoint}.")
                return restored
            say(f"Checkpoint {checkpoint} is damaged ({fault}).")
        if steps:
            raise UserError(
                f"No checkpoint in {self.folder} opens. Restore one, or delete them to start this run again."
            )
        return None

    def check_room(self, shapes: State, saves_to_come: int) -> None:
        """An old checkpoint goes only once the new one is whole."""
        more = min(saves_to_come, max(1, self.keep + 1 - len(self.manager.all_steps()))) if self.keep else saves_to_come
        needed = more * sum(x.size * x.dtype.itemsize for x in jax.tree.leaves(shapes))
        if is_local(self.folder) and (free := shutil.disk_usage(self.folder).free) < needed:
            raise DiskFull(
                f"Checkpoints will take {needed / 1e6:.1f} MB, and the disk of {self.folder} has {free / 1e6:.1f} MB "
                "free. Make room, or use another --workdir."
            )

    def save(self, state: State, journal: Journal) -> None:
        """Raises if the save before it failed.

        Never poll `check_for_errors` instead: it takes the error from Orbax's own thread, which then prunes good steps.
        """
        items = {name: ocp.args.StandardSave(part) for name, part in state.items()}
        # Copies, because the loop goes on adding to the journal while Orbax writes.
        snapshot = {name: value if name == "step" else value.copy() for name, value in vars(journal).items()}
        with self._failures_explained():
            for damaged in [step for step in self.manager.all_steps() if step >= journal.step]:
                self.manager.delete(damaged)  # the run has just computed its way back here
            arguments = ocp.args.Composite(**items, journal=ocp.args.JsonSave(snapshot))
            self.manager.save(journal.step, args=arguments, force=True)

    def close(self) -> None:
        """Waits for the last save."""
        with self._failures_explained():
            self.manager.close()

    @contextmanager
    def _failures_explained(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError) as error:  # TensorStore reports a full disk as a ValueError
            is_full = "No space left" in str(error)
            cause = "No space left on device" if is_full else _first_line(error)
            raise (DiskFull if is_full else UserError)(
                f"Could not save a checkpoint in {self.folder}: {cause}. Earlier ones are intact. "
                "Mend that, then run the same command to resume."
            ) from error


def _read_state(checkpoint: epath.Path, shapes: State) -> tuple[State, Journal]:
    """Through the handlers, which unlike the manager do not wait for a host that has failed."""
    journal, reader = ocp.JsonCheckpointHandler().restore(checkpoint / "journal"), ocp.StandardCheckpointHandler()
    state = {name: reader.restore(checkpoint / name, args=ocp.args.StandardRestore(x)) for name, x in shapes.items()}
    return state, Journal(**journal)


def kept_steps(workdir: epath.Path) -> list[int]:
    folder = workdir / "checkpoints"
    return sorted(ocp.utils.checkpoint_steps(folder)) if folder.exists() else []


def read_params(checkpoint: epath.Path) -> dict[str, Any]:
    """The weights of one step, in NumPy, whatever devices saved them."""
    try:
        reader = ocp.PyTreeCheckpointHandler()
        in_numpy = jax.tree.map(lambda _: ocp.RestoreArgs(np.ndarray), reader.metadata(checkpoint / "params").tree)
        return reader.restore(checkpoint / "params", args=ocp.args.PyTreeRestore(restore_args=in_numpy))
    except Exception as error:  # Orbax has no one type for a damaged file
        raise UserError(f"{checkpoint} does not open ({_first_line(error)}). Name an earlier step.") from error


def _first_line(error: Exception) -> str:
    return f"{type(error).__name__}: {error}".splitlines()[0][:160]
