"""A command's life on one slice: get the slice, start, watch, and begin again after a pre-emption."""

import contextlib
from collections.abc import Callable
from typing import NamedTuple, TypeVar

from bert_jax.console import say
from bert_jax.errors import UserError
from bert_jax.launchers.bundle import Bundle
from bert_jax.launchers.job import ToolFailed
from bert_jax.launchers.slices import Slice, Worker

PATIENCE = 20  # failures of gcloud in a row, a poll apart
_REFUSED = 3  # the exit status of launch/worker.sh
_TERMINATED = 143

Result = TypeVar("Result")


class Ending(NamedTuple):
    outcome: str
    status: int = 0


class _Interrupted(Exception):
    """By the cloud, not by the command or the user."""


def check(tpu_slice: Slice, bundle: Bundle) -> None:
    """What can be refused before any slice is created."""
    seen, tpu, name = tpu_slice.look(), tpu_slice.tpu, tpu_slice.name
    if not tpu.type and (not seen.is_alive or (seen.is_ours and tpu.retries)):
        raise UserError(f"launch needs --type, such as v5litepod-16, to create {name} or to replace it.")
    if seen.is_alive and tpu.type not in ("", seen.type):
        raise UserError(f"{name} exists as a {seen.type}, not a {tpu.type}. Use another --name, or its own --type.")
    if seen.is_alive and tpu.spot != seen.is_spot:
        say(f"{name} exists as {'a Spot' if seen.is_spot else 'an on-demand'} slice, and is used as it is.")
    if seen.phase == "ready":
        with contextlib.suppress(ToolFailed):  # starting asks again, with patience
            _refuse_another(tpu_slice, bundle, tpu_slice.workers())


def run(tpu_slice: Slice, bundle: Bundle) -> Ending:
    try:
        return _attempts(tpu_slice, bundle)
    finally:
        if tpu_slice.tpu.delete and patiently(tpu_slice, tpu_slice.look).is_ours and _is_idle(tpu_slice):
            delete(tpu_slice)


def _is_idle(tpu_slice: Slice) -> bool:
    if tpu_slice.seen and tpu_slice.seen.phase == "lost":
        return True
    try:
        return not any(worker.is_busy for worker in tpu_slice.workers())
    except ToolFailed:
        return tpu_slice.was_idle


def _attempts(tpu_slice: Slice, bundle: Bundle) -> Ending:
    retries, attempt = tpu_slice.tpu.retries or 0, 1
    while True:
        try:
            _acquire(tpu_slice, is_first=attempt == 1)
            outcome = _when_ready(tpu_slice, lambda: _start(tpu_slice, bundle))
            if not tpu_slice.tpu.waits:
                return Ending(outcome)
            say(f"{tpu_slice.name}: {outcome}. Ctrl-C leaves it running.")
            ending = _when_ready(tpu_slice, lambda: _ending(tpu_slice, bundle))
            tpu_slice.was_idle = True
            return ending
        except _Interrupted as cause:
            if attempt > retries:
                return Ending(f"interrupted ({cause}), with no --retries left; the same line resumes", _TERMINATED)
            say(f"{tpu_slice.name}: interrupted ({cause}). Retry {attempt} of {retries}.")
            tpu_slice.pause()
            attempt += 1


def delete(tpu_slice: Slice) -> None:
    say(f"{tpu_slice.name}: deleting.")
    patiently(tpu_slice, tpu_slice.delete)


def patiently(tpu_slice: Slice, step: Callable[[], Result | None]) -> Result:
    """Polls until `step` has an answer. A connection fails for a while before a pre-emption shows, and after a boot."""
    failures = 0
    while True:
        try:
            if answer := step():
                return answer
            failures = 0
        except ToolFailed as error:
            failures += 1
            if error.status == _REFUSED or failures == PATIENCE:
                raise
            if failures == 1:
                say(f"{tpu_slice.name}: {error}\nTrying again.")
        tpu_slice.pause()


def _acquire(tpu_slice: Slice, is_first: bool) -> None:
    seen = patiently(tpu_slice, tpu_slice.look)
    if seen.phase == "lost" or (is_first and seen.phase == "deleting"):
        delete(tpu_slice)  # a pre-empted slice cannot be restarted
    elif seen.phase != "absent" or not is_first:
        return
    say(f"{tpu_slice.name}: asking for a {tpu_slice.tpu.type}. Stay until the command has started.")
    try:
        tpu_slice.create()
    except ToolFailed:
        with contextlib.suppress(ToolFailed):
            tpu_slice.look()  # to say truly whether anything was left
        raise


def _when_ready(tpu_slice: Slice, step: Callable[[], Result | None]) -> Result:
    def if_ready() -> Result | None:
        before, seen = tpu_slice.seen, tpu_slice.look()
        if seen.phase == "lost":
            raise _Interrupted(seen.state)
        if seen.phase in ("absent", "deleting"):
            raise UserError(f"{tpu_slice.name} was deleted, so it is not made again. The same line resumes.")
        if seen != before:
            say(f"{tpu_slice.name}: {seen.state}")
        return step() if seen.phase == "ready" else None

    return patiently(tpu_slice, if_ready)


def _start(tpu_slice: Slice, bundle: Bundle) -> str:
    """Installs everywhere before it starts anywhere, for the hosts wait only minutes for each other."""
    workers = tpu_slice.workers()
    _refuse_another(tpu_slice, bundle, workers)
    if any(worker.word == "running" for worker in workers):
        if all(worker.job == bundle.job and worker.word in ("running", "0") for worker in workers):
            return "already running, with the code that it started with"
        tpu_slice.ask("stop")  # they wait for a worker that is gone
    say(f"{tpu_slice.name}: installing on {len(workers)} worker{'s' * (len(workers) > 1)}.")
    tpu_slice.install(bundle)
    tpu_slice.was_idle = False
    tpu_slice.ask(f"start {bundle.job}")
    return "started"


def _refuse_another(tpu_slice: Slice, bundle: Bundle, workers: list[Worker]) -> None:
    if any(worker.is_busy and worker.job != bundle.job for worker in workers):
        raise UserError(
            f"{tpu_slice.name} is busy with a different command, or with other config files. "
            f"Wait, use another --name, or stop it:\n  {tpu_slice.own_command('stop')}"
        )


def _ending(tpu_slice: Slice, bundle: Bundle) -> Ending | None:
    workers = tpu_slice.workers()
    if {worker.word for worker in workers} - {"running", "0"}:
        tpu_slice.pause()  # when one host is taken away, the others fail: give the cause time to show
        if tpu_slice.look().phase != "ready":
            return None
        workers = tpu_slice.workers()
    if any(worker.job not in (bundle.job, "-") for worker in workers):
        raise UserError(f"Another launch has taken {tpu_slice.name}. The same line resumes when that one ends.")
    _show_news(tpu_slice)
    words = {worker.word for worker in workers}
    if words <= {"running", "0"}:
        return Ending("finished") if words == {"0"} else None
    if "running" in words:
        tpu_slice.ask("stop")
    if "stopped" in words:
        return Ending("stopped on request", _TERMINATED)
    if words & {"lost", "new", str(_TERMINATED)}:
        raise _Interrupted("a worker was shut down")
    if not (failed := [worker for worker in workers if worker.word.isdigit() and worker.word != "0"]):
        return None  # the same line, elsewhere, is starting it again
    first = min(failed, key=lambda worker: worker.word != "2")  # a user's mistake makes the others fail
    return Ending(f"failed with status {first.word} on {first.host}, and is not retried", int(first.word))


def _show_news(tpu_slice: Slice) -> None:
    """What several workers say alike is shown once."""
    shown: set[str] = set()
    for lines in by_host(tpu_slice.ask("news")).values():
        for line in lines:
            if line not in shown:
                say(f"{tpu_slice.name}| {line}")
        shown.update(lines)


def by_host(output: str) -> dict[str, list[str]]:
    """gcloud mixes the workers' lines, so each begins with its host's name."""
    lines: dict[str, list[str]] = {}
    for host, _, line in (labelled.partition(" ") for labelled in output.split("\n") if labelled):
        lines.setdefault(host, []).append(line)
    return dict(sorted(lines.items()))
