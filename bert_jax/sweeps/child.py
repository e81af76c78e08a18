"""A worker in a process of its own, which sees only the GPUs that it is given."""

import logging
import os
import signal
import subprocess
import sys
import threading
import traceback
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from typing import Any

from bert_jax.console import say
from bert_jax.errors import Stopped
from bert_jax.sweeps.request import Request
from bert_jax.sweeps.worker import Worker


class Crashed(Exception):
    """The process ended without an answer."""


class Child:
    def __init__(self, request: Request, devices: str) -> None:
        self.devices = devices
        self.connection, theirs = Pipe()
        with theirs:
            # In a group of its own, so that Ctrl-C reaches it once, through its parent.
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(theirs.fileno())],
                env=os.environ | {"CUDA_VISIBLE_DEVICES": devices, "PYTHONPATH": os.pathsep.join(sys.path)},
                pass_fds=[theirs.fileno()],
                process_group=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                errors="replace",
            )
        self.relay = threading.Thread(target=self._relay, daemon=True)
        self.relay.start()
        self.connection.send(request)

    def send(self, method: str, *arguments: Any) -> None:
        """Calls a method of its `Worker`. `receive` gives the answer."""
        with suppress(ConnectionError):  # `receive` will tell of it
            self.connection.send((method, arguments))

    def receive(self) -> Any:
        try:
            answer = self.connection.recv()
        except (EOFError, ConnectionError):
            raise Crashed(f"The process on device {self.devices} ended with status {self.process.wait()}.") from None
        if isinstance(answer, Exception):
            raise answer
        return answer

    def wait(self) -> None:
        """For a process that has been told to stop."""
        self.process.wait()
        self.relay.join()
        self.connection.close()
        self.process.communicate()  # closes the pipes

    def _relay(self) -> None:
        for line in self.process.stdout or ():
            if line.strip():
                say(line.rstrip())


def _serve(connection: Connection) -> None:
    request, worker = connection.recv(), None
    while True:
        method, arguments = connection.recv()
        try:
            worker = worker or Worker(request)
            answer = getattr(worker, method)(*arguments)
        except Exception as error:
            error.add_note(traceback.format_exc())
            answer = error
        connection.send(answer)


def _stop_with_parent() -> None:
    """Standard input ends when the parent does, even if that was killed."""
    os.read(sys.stdin.fileno(), 1)
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    logging.getLogger("absl").disabled = True
    threading.Thread(target=_stop_with_parent, daemon=True).start()
    try:
        _serve(Connection(int(sys.argv[1])))
    except Stopped as stop:
        say(str(stop))
        sys.exit(128 + stop.signal_number)
    except EOFError:  # the parent has gone
        pass
