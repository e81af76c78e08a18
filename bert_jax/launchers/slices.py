"""One Cloud TPU slice: the gcloud lines that act on it, and what is known of it."""

import functools
import getpass
import json
import re
import shlex
import socket
import tempfile
import threading
from typing import Any, Literal, NamedTuple

from bert_jax.errors import UserError
from bert_jax.launchers.bundle import Bundle
from bert_jax.launchers.job import call, identity
from bert_jax.launchers.tpu_flags import Tpu

LABEL = "bert-jax-owner"
ASKING_ACCOUNT = ["gcloud", "config", "get-value", "account", "--quiet"]
_WORKER = ".bert_jax/job/worker.sh"
_QUICK, _SLOW = 300, 1800  # seconds that gcloud may take


class Seen(NamedTuple):
    phase: Literal["absent", "waiting", "ready", "lost", "deleting"]
    state: str = ""  # in Google's words
    type: str = ""
    is_spot: bool = False
    is_ours: bool = False
    request: str = ""  # the queued resource, if it has one

    @property
    def is_alive(self) -> bool:
        return self.phase in ("ready", "waiting")


class Worker(NamedTuple):
    host: str
    job: str
    word: str  # as launch/worker.sh lists them

    @property
    def is_busy(self) -> bool:
        return self.word in ("running", "installing")


class Abandoned(BaseException):
    """The launch is over, so its threads must start nothing more."""


class Slice:
    def __init__(self, tpu: Tpu, name: str, is_over: threading.Event) -> None:
        self.tpu, self.name, self.is_over = tpu, name, is_over
        self.seen: Seen | None = None  # kept, so that its cost can be stated even when gcloud no longer answers
        self.was_idle = False  # when last we knew
        self.others: list[str] = []  # that this user launched in the zone

    @functools.cached_property
    def owner(self) -> str:
        """A colleague's `launch` is not ours either. A hash, since a label cannot hold an address."""
        if self.tpu.dry_run:
            return "ACCOUNT_HASH"
        account = self._call(ASKING_ACCOUNT, _QUICK).strip().lower()  # a bare access token has none
        return identity(account or f"{getpass.getuser()}@{socket.gethostname()}")

    def listing(self, group: str) -> list[str]:
        return self._line(group, "list", "--format=json")

    def creation(self) -> list[str]:
        tpu = self.tpu
        flags = [f"--node-id={self.name}", f"--accelerator-type={tpu.type}", f"--runtime-version={tpu.runtime_version}"]
        flags += [f"--labels={LABEL}={self.owner}", *["--spot"] * tpu.spot, *tpu.create_flag]
        return self._line("queued-resources", "create", self.name, *flags)

    def deletion(self) -> list[str]:
        return self._line("queued-resources", "delete", self.name, "--force")

    def copying(self, bundle: Bundle) -> list[str]:
        return self._line("tpu-vm", "scp", bundle.name, f"{self.name}:", "--worker=all", *self.tpu.ssh_flag)

    def installing(self, bundle: Bundle) -> list[str]:
        return self._ssh(f'bash -c "$(tar -xzOf {bundle.name} worker.sh)" worker.sh install {bundle.job} {bundle.name}')

    def asking(self, verb: str, worker: str = "all") -> list[str]:
        """A verb of launch/worker.sh, which a new worker does not have yet."""
        otherwise = 'echo "$(hostname) - new"' if verb == "state" else "true"
        return self._ssh(f"if [ -e {_WORKER} ]; then bash {_WORKER} {verb}; else {otherwise}; fi", worker)

    def look(self) -> Seen:
        """Lists, because `describe` fails in the same way for an absent slice and for a broken connection."""
        owner = self.owner
        requests, nodes = (self._by_name(group) for group in ("queued-resources", "tpu-vm"))
        self.others = [name for name, x in requests.items() if name not in self.tpu.names and _owner(_spec(x)) == owner]
        request, node = requests.get(self.name, {}), nodes.get(self.name, {})
        if request and request["tpu"]["nodeSpec"][0].get("nodeId") != self.name:
            raise UserError(f"The queued resource {self.name} is for a TPU of another name. Give that TPU's as --name.")
        self.seen = _understand(request, node, owner)
        return self.seen

    def create(self) -> None:
        """Noted first, for a request that is cut off may still have arrived."""
        self.seen, self.was_idle = Seen("waiting", "requested", self.tpu.type, self.tpu.spot, True, self.name), True
        self._call(self.creation(), _SLOW)

    def delete(self) -> bool:
        """Whether it is gone. Google refuses while a request is changing state."""
        seen = self.look()
        if seen.phase != "absent" and not seen.is_ours:
            raise UserError(f"{self.name} ({seen.state}) was not created by your `launch`, which will not delete it.")
        if seen.phase != "absent" and seen.state not in ("CREATING", "PROVISIONING", "SUSPENDING", "DELETING"):
            self._call(self.deletion(), _SLOW)
            self.seen = seen = Seen("absent")
        return seen.phase == "absent"

    def install(self, bundle: Bundle) -> None:
        with tempfile.TemporaryDirectory() as folder:
            bundle.write(folder)
            self._call(self.copying(bundle), _SLOW, folder)
        self._call(self.installing(bundle), _SLOW)

    def ask(self, verb: str, worker: str = "all") -> str:
        return self._call(self.asking(verb, worker), _QUICK)

    def workers(self) -> list[Worker]:
        return sorted(Worker(*found) for found in re.findall(r"(?m)^(\S+) ([0-9a-f]{12}|-) (\w+)$", self.ask("state")))

    def pause(self) -> None:
        if self.is_over.wait(self.tpu.poll_seconds):
            raise Abandoned

    def own_command(self, action: str) -> str:
        flags = [f"--name={self.name}", *self.tpu.place, *(f"--ssh_flag={flag}" for flag in self.tpu.ssh_flag)]
        return shlex.join(["bert-jax", "launch", "tpu", action, *flags])

    def cost(self) -> str:
        """Empty if it is gone, or was never seen."""
        if not (seen := self.seen) or seen.phase == "absent":
            return ""
        price = {"ready": "is costing money", "waiting": "costs money whenever it is up", "lost": "still holds quota"}
        target = ["queued-resources", "delete", seen.request, "--force"] if seen.request else []
        by_hand = ["gcloud", "compute", "tpus", *(target or ["tpu-vm", "delete", self.name]), *self.tpu.place]
        remedy = "To delete it" if seen.is_ours else "Your `launch` did not create it, and never deletes it. To do so"
        return (
            f"{self.name} ({seen.type}, {seen.state}) {price.get(seen.phase, 'is being deleted')}. {remedy}:\n"
            f"  {self.own_command('delete') if seen.is_ours else shlex.join(by_hand)}"
        )

    def _by_name(self, group: str) -> dict[str, Any]:
        return {item["name"].rpartition("/")[2]: item for item in json.loads(self._call(self.listing(group), _QUICK))}

    def _ssh(self, command: str, worker: str = "all") -> list[str]:
        return self._line("tpu-vm", "ssh", self.name, f"--worker={worker}", *self.tpu.ssh_flag, f"--command={command}")

    def _line(self, *words: str) -> list[str]:
        return ["gcloud", "compute", "tpus", *words, *self.tpu.place, "--quiet"]

    def _call(self, line: list[str], seconds: float, folder: str | None = None) -> str:
        if self.is_over.is_set():
            raise Abandoned
        return call(line, seconds, folder)


def _understand(request: dict[str, Any], node: dict[str, Any], owner: str) -> Seen:
    """From the Cloud TPU API's QueuedResource and Node. A slice made by hand may be a node alone."""
    if not request and not node:
        return Seen("absent")
    queued = request.get("state", {})
    state = queued.get("state", "ACTIVE")
    state = node.get("state", state) if state == "ACTIVE" else state
    phase: Any = "ready" if state == "READY" else "waiting"
    if state in ("FAILED", "SUSPENDING", "SUSPENDED", "PREEMPTED", "TERMINATED", "STOPPED"):
        phase = "lost"
    if queued.get("state") == "DELETING" or (state == "SUSPENDING" and queued.get("stateInitiator") == "USER"):
        phase = "deleting"
    if reason := queued.get("failedData", {}).get("error", {}).get("message"):
        state = f"{state}: {reason}"
    spec = node or _spec(request)
    is_spot = "spot" in request or any(map(spec.get("schedulingConfig", {}).get, ("spot", "preemptible")))
    is_ours = bool(request) and _owner(_spec(request)) == _owner(spec) == owner
    name = request.get("name") or node.get("queuedResource", "")
    return Seen(phase, state, spec.get("acceleratorType", ""), is_spot, is_ours, name.rpartition("/")[2])


def _spec(request: dict[str, Any]) -> dict[str, Any]:
    return request["tpu"]["nodeSpec"][0]["node"]


def _owner(node: dict[str, Any]) -> str | None:
    return node.get("labels", {}).get(LABEL)
