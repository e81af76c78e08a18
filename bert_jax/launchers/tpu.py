"""`launch tpu`: a command on one slice or a sweep on several, and their status, logs, stop and delete."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, wait
from typing import Any

from bert_jax.console import say
from bert_jax.errors import Stopped, UserError
from bert_jax.launchers import attempts
from bert_jax.launchers.bundle import bundle
from bert_jax.launchers.job import Job, Launched, ToolFailed
from bert_jax.launchers.paths import require_reachable
from bert_jax.launchers.slices import Slice
from bert_jax.launchers.tpu_dry_run import dry_action, dry_start
from bert_jax.launchers.tpu_flags import Tpu
from bert_jax.signals import handling

COMMANDS = ("pretrain", "finetune", "sweep", "prepare")  # those that several hosts can run together
ACTIONS = ("status", "logs", "stop", "delete")


def start(job: Job, files: Mapping[str, bytes], tpu: Tpu) -> Launched:
    if job.words[0] not in COMMANDS:
        raise UserError(f"A slice runs {', '.join(COMMANDS)}. Run {job.words[0]} here: it reads gs:// too.")
    if job.words[0] == "prepare" and not job.flags.get("cache_dir"):
        raise UserError("What `prepare` builds would be lost with the slice. Add --cache_dir=gs://BUCKET/cache.")
    require_reachable(job)
    shards = [job]
    if tpu.slices > 1:
        job.require_divisible("--slices", "sweep")
        if tpu.slices > job.runs:
            raise UserError(f"--slices={tpu.slices} would leave some idle: this sweep has {job.runs} runs.")
        shards = [job._replace(words=(*job.words, f"--shard={index}/{tpu.slices}")) for index in range(tpu.slices)]
    bundles = {name: bundle(shard, files, tpu.env) for name, shard in zip(tpu.names, shards, strict=True)}
    if tpu.dry_run:
        return dry_start(_slices(tpu), bundles)

    with _accounted(tpu) as slices:
        _each(slices, lambda tpu_slice: attempts.check(tpu_slice, bundles[tpu_slice.name]))
        ended = _each(slices, lambda tpu_slice: attempts.run(tpu_slice, bundles[tpu_slice.name]))
    endings = dict(zip(tpu.names, ended, strict=True))
    lines = [f"{name}: {ending.outcome}." for name, ending in endings.items()]
    if not tpu.waits:
        lines.append(f"To follow it, add --foreground to this line, or run\n  {slices[0].own_command('logs')}")
    if job.words[0] == "sweep":  # each shard ends by reporting on all of them
        lines.append(f"The report goes to {job.flags['workdir'].rstrip('/')}/report.html")
    records = [_record(tpu_slice) | endings[tpu_slice.name]._asdict() for tpu_slice in slices]
    return Launched({"slices": records}, "\n".join(lines), max(ending.status for ending in endings.values()))


def act(action: str, tpu: Tpu) -> Launched:
    verbs = {"status": ("state", "all"), "logs": (f"logs {tpu.lines}", str(tpu.worker))}
    verb, worker = verbs.get(action, ("stop", "all"))  # `delete` stops first, so that the run saves
    if tpu.dry_run:
        return dry_action(_slices(tpu), verb, worker, deletes=action == "delete")

    def one(tpu_slice: Slice) -> dict[str, Any]:
        seen, record = tpu_slice.look(), dict[str, Any]()
        if action == "delete" and seen.phase != "absent":
            if seen.phase == "ready" and seen.is_ours:
                with contextlib.suppress(ToolFailed):  # a slice that cannot be reached must still be deleted
                    tpu_slice.ask(verb)
            attempts.delete(tpu_slice)
            record["state"] = "deleted"
        elif seen.phase == "ready" and action == "logs":
            record["workers"] = attempts.by_host(tpu_slice.ask(verb, worker))
        elif seen.phase == "ready":
            if action == "stop":
                tpu_slice.ask(verb)
            record["workers"] = {
                host: ["exit status " * word.isdigit() + word] for host, _, word in tpu_slice.workers()
            }
        return _record(tpu_slice) | record

    with _accounted(tpu) as slices:
        records = _each(slices, one)
    text = []
    for record in records:
        text.append(f"{record['name']}: {record['state']}")
        text += [f"  {host}: {line}" for host, own in record.get("workers", {}).items() for line in own]
    return Launched({"slices": records}, "\n".join(text))


def _slices(tpu: Tpu) -> list[Slice]:
    is_over = threading.Event()
    return [Slice(tpu, name, is_over) for name in tpu.names]


@contextlib.contextmanager
def _accounted(tpu: Tpu) -> Iterator[list[Slice]]:
    """However the block ends, says what still costs money."""

    def stop(number: int, _: Any) -> None:
        raise Stopped("Stopped.", number)

    slices = _slices(tpu)
    with handling({signal.SIGTERM: stop}):
        try:
            yield slices
        finally:
            slices[0].is_over.set()
            _say_costs(slices, tpu.zone)


def _say_costs(slices: list[Slice], zone: str) -> None:
    for tpu_slice in slices:
        unknown = f"{tpu_slice.name} could not be looked up. If it exists, it costs money until:\n  "
        nothing = f"{tpu_slice.name} does not exist, and costs nothing."
        say(tpu_slice.cost() or (nothing if tpu_slice.seen else unknown + tpu_slice.own_command("delete")))
    if others := slices[0].others:
        say(f"You also launched {', '.join(others)} in {zone}. `launch tpu delete` takes each as its --name.")


def _each(slices: list[Slice], step: Callable[[Slice], Any]) -> list[Any]:
    """Side by side, so that no slice is paid for while it waits for another. One's error spares the rest."""

    def work(tpu_slice: Slice, future: Future) -> None:
        try:
            future.set_result(step(tpu_slice))
        except BaseException as error:
            if isinstance(error, UserError) and len(slices) > 1:
                say(f"{tpu_slice.name}: {error}")
            future.set_exception(error)

    futures: list[Future] = [Future() for _ in slices]
    for pair in zip(slices, futures, strict=True):
        threading.Thread(target=work, args=pair, daemon=True).start()  # Ctrl-C does not wait for gcloud
    wait(futures)
    return [future.result() for future in futures]


def _record(tpu_slice: Slice) -> dict[str, Any]:
    seen = tpu_slice.seen
    assert seen
    return {"name": tpu_slice.name, "state": seen.state or seen.phase, "type": seen.type, "ours": seen.is_ours}
