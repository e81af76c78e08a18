"""A stand-in for `gcloud compute tpus`. Its cloud is the folder $CLOUD, and a worker is a home folder in it.

It keeps to gcloud's documented flags and states. As gcloud does, it splits --command at spaces, for ssh to join again
and hand to a shell. A file in $CLOUD makes things go wrong: `offline`, `no_ssh`, `no_quota`, `no_capacity`, and
`broken_pipe`, which runs each command twice, as gcloud does after a connection breaks.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

CLOUD = Path(os.environ["CLOUD"])
WORKERS = 2
FLAGS = {
    "list": {"format"},
    "create": {"node-id", "accelerator-type", "runtime-version", "labels", "spot", "reserved"},
    "delete": {"force"},
    "scp": {"worker"},
    "ssh": {"worker", "command"},
    "preempt": set(),  # the tests' own
}


def read(name):
    try:
        return json.loads((CLOUD / "slices" / name).read_text())
    except FileNotFoundError:
        return None


def write(name, held):
    draft = CLOUD / f"draft-{os.getpid()}"
    draft.write_text(json.dumps(held))
    draft.replace(CLOUD / "slices" / name)


def wipe(name):
    for group in (CLOUD / "homes").glob(f"{name}/*/.bert_jax/group"):
        if subprocess.run(["/usr/bin/flock", "-sn", group.with_name("lock"), "/bin/true"]).returncode:
            os.killpg(int(group.read_text()), signal.SIGKILL)
    shutil.rmtree(CLOUD / "homes" / name, ignore_errors=True)


def listed(group, place):
    for name in sorted(os.listdir(CLOUD / "slices")):
        if not (held := read(name)):
            continue
        node = {"acceleratorType": held["type"], "labels": held["labels"]}
        if group == "tpu-vm" and held["node"]:
            yield {"name": f"{place}/nodes/{name}", "state": held["node"], **node}
        if group == "queued-resources" and held["request"]:
            yield {
                "name": f"{place}/queuedResources/{name}",
                "state": {"state": held["request"]},
                "tpu": {"nodeSpec": [{"parent": place, "nodeId": name, "node": node}]},
                **({"spot": {}} if held["spot"] else {}),
            }
            following = {"WAITING_FOR_RESOURCES": "PROVISIONING", "PROVISIONING": "ACTIVE", "SUSPENDING": "SUSPENDED"}
            if held["request"] in following and not (CLOUD / "no_capacity").exists():
                state = following[held["request"]]
                write(name, held | {"request": state, "node": "READY" if state == "ACTIVE" else None})


def homes(name, worker):
    if (read(name) or {}).get("node") != "READY":
        sys.exit("ERROR: the TPU is in an unusable state")
    if (CLOUD / "no_ssh").exists():
        sys.exit(255)
    found = [CLOUD / "homes" / name / str(n) for n in (range(WORKERS) if worker == "all" else [int(worker)])]
    for home in found:
        home.mkdir(parents=True, exist_ok=True)
    return found


def ssh(name, flags):
    running = []
    for home in homes(name, flags["worker"]):
        print(f"SSH: Attempting to connect to worker {home.name}...", file=sys.stderr)
        env = {"HOME": home, "PATH": f"{CLOUD}/image:/usr/bin:/bin", "CLOUD": CLOUD, "HOST": f"{name}-w-{home.name}"}
        line = ["/bin/bash", "-c", " ".join(flags["command"].split(" "))]
        if (CLOUD / "broken_pipe").exists():
            subprocess.run(line, cwd=home, env=env, stdout=subprocess.DEVNULL)
        running.append(subprocess.Popen(line, cwd=home, env=env))
    sys.exit(max([process.wait() for process in running]))


def main(argv):
    with open(CLOUD / "calls", "a") as calls:
        calls.write(json.dumps(["gcloud", *argv]) + "\n")
    if (CLOUD / "offline").exists():
        sys.exit("ERROR: There was a problem refreshing your current auth tokens")
    if argv[:3] == ["config", "get-value", "account"]:
        print(os.environ.get("CLOUDSDK_CORE_ACCOUNT", "me@example.com"))
        return
    compute, tpus, group, verb, *names = [word for word in argv if not word.startswith("--")]
    flags = dict(word[2:].partition("=")[::2] for word in argv if word.startswith("--"))
    assert (compute, tpus) == ("compute", "tpus") and "zone" in flags
    assert flags.keys() <= FLAGS[verb] | {"zone", "project", "quiet"}, flags
    match group, verb, *names:
        case _, "list":
            print(json.dumps(list(listed(group, f"projects/p/locations/{flags['zone']}"))))
        case "queued-resources", "create", name:
            if read(name) or (CLOUD / "no_quota").exists():
                sys.exit("ERROR: ALREADY_EXISTS" if read(name) else "ERROR: RESOURCE_EXHAUSTED: quota")
            assert flags["node-id"] == name and flags["runtime-version"]
            held = {"type": flags["accelerator-type"], "labels": dict([flags["labels"].split("=")])}
            write(name, held | {"spot": "spot" in flags, "request": "WAITING_FOR_RESOURCES", "node": None})
        case "queued-resources", "delete", name:
            assert "force" in flags and read(name)["request"] not in ("PROVISIONING", "SUSPENDING")
            (CLOUD / "slices" / name).unlink()
            wipe(name)
        case "queued-resources", "preempt", name:
            held = read(name)
            write(name, held | {"request": held["request"] and "SUSPENDING", "node": "PREEMPTED"})
            wipe(name)
        case "tpu-vm", "scp", source, target:
            for home in homes(target.removesuffix(":"), flags["worker"]):
                shutil.copy(source, home)
        case "tpu-vm", "ssh", name:
            ssh(name, flags)
        case _:
            sys.exit(f"ERROR: Invalid choice: {group} {verb}")


main(sys.argv[1:])
