"""Who does the runs: this process on all of its devices, or a child process for each GPU."""

import importlib.util
import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from multiprocessing.connection import wait
from typing import Any

import jax

from bert_jax.console import say
from bert_jax.errors import Stopped, UserError
from bert_jax.signals import handling
from bert_jax.sweeps.child import Child, Crashed
from bert_jax.sweeps.progress import Progress
from bert_jax.sweeps.request import Request
from bert_jax.sweeps.state import Run
from bert_jax.sweeps.worker import Worker
from bert_jax.training.hosts import is_alone, join_hosts


class Alone:
    def __init__(self, request: Request) -> None:
        self.worker = Worker(request)

    def ask(self, method: str) -> Any:
        return getattr(self.worker, method)()

    def do(self, runs: Sequence[Run], progress: Progress) -> None:
        for run in runs:
            progress.began(run)
            progress.ended(self.worker.do(run.key, progress.label(run)))


class Children:
    """Even the plan is made in a child, so that this process never opens a GPU."""

    def __init__(self, request: Request, groups: list[str]) -> None:
        self.request, self.groups, self.children = request, groups, [Child(request, groups[0])]

    def ask(self, method: str, *arguments: Any, child: Child | None = None) -> Any:
        child = child or self.children[0]
        child.send(method, *arguments)
        try:
            return child.receive()
        except Crashed as crash:
            raise UserError(f"{crash} Check that device, or leave it out of CUDA_VISIBLE_DEVICES.") from None

    def do(self, runs: Sequence[Run], progress: Progress) -> None:
        """Each child takes the next run as soon as it is free."""
        for devices in self.groups[len(self.children) : len(runs)]:
            self.children.append(Child(self.request, devices))
        waiting, busy = list(reversed(runs)), dict[Child, Run]()
        while waiting or busy:
            for child in self.children:
                if waiting and child not in busy:
                    busy[child] = run = waiting.pop()
                    progress.began(run)
                    child.send("do", run.key, progress.label(run))
            ready = wait([child.connection for child in busy])
            for child in [child for child in busy if child.connection in ready]:
                progress.ended(self._collect(child, busy.pop(child)))

    def _collect(self, child: Child, run: Run) -> Run:
        try:
            return child.receive()
        except Crashed as crash:
            if abs(child.process.returncode) % 128 == signal.SIGTERM:  # a scheduler signals every process of a job
                raise _stopped(signal.SIGTERM) from None
            child.wait()
            self.children[self.children.index(child)] = fresh = Child(self.request, child.devices)
            return self.ask("note_crash", run.key, str(crash), child=fresh)

    def close(self) -> None:
        """A child that is training saves first, unless a second Ctrl-C comes."""
        try:
            for child in self.children:
                child.process.terminate()
            for child in self.children:
                child.wait()
        finally:
            for child in self.children:
                child.process.kill()


@contextmanager
def crew_for(request: Request, shard: tuple[int, int], devices_per_run: int | None) -> Iterator[Alone | Children]:
    """Unless told otherwise, small runs go one to a GPU, and a large or a lone run gets them all."""
    if len(groups := _device_groups(devices_per_run)) > 1:
        with _children(request, groups) as children:
            state = children.ask("state")
            if devices_per_run or (state.is_small and sum(map(len, state.shard(*shard))) > 1):
                say(f"Runs go side by side, on the devices {'; '.join(groups)}.")
                yield children
                return
    yield Alone(request)


@contextmanager
def _children(request: Request, groups: list[str]) -> Iterator[Children]:
    def stop(number: int, _: Any) -> None:
        signal.signal(number, signal.SIG_IGN)  # the children need their time to save
        raise _stopped(number)

    with handling({signal.SIGTERM: stop}), closing(Children(request, groups)) as children:
        yield children


def _stopped(number: int) -> Stopped:
    return Stopped("Stopped. The same command resumes.", number)


def _device_groups(size: int | None) -> list[str]:
    """A value of CUDA_VISIBLE_DEVICES for each child. The hosts of one distributed job do every run together."""
    if size is not None and size < 1:
        raise UserError(f"--devices_per_run={size} must be 1 or more.")
    join_hosts()
    if not is_alone():
        return []
    listed = [name.strip() for name in os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",") if name.strip()]
    if size and listed:
        names = listed
    else:
        count = _count_gpus() if len(listed) != 1 else 0
        names = listed[:count] or [str(number) for number in range(count)]
    if size and (not names or len(names) % size):
        raise UserError(f"--devices_per_run={size} must divide the number of GPUs, and there are {len(names)}.")
    return [",".join(names[at : at + (size or 1)]) for at in range(0, len(names), size or 1)]


def _count_gpus() -> int:
    """Those that JAX would use. Asking opens them, so another process asks."""
    if not importlib.util.find_spec("jax_plugins"):  # where JAX's support for CUDA is installed
        return 0
    script = "import jax; print(sum('cuda' in repr(device).lower() for device in jax.devices()))"
    settings = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", "JAX_PLATFORMS": jax.config.values["jax_platforms"] or ""}
    asked = subprocess.run([sys.executable, "-c", script], env=os.environ | settings, capture_output=True, text=True)
    return 0 if asked.returncode else int(asked.stdout.split()[-1])  # a failure will show itself in this process
