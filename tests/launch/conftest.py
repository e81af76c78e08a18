"""A cloud in a folder, and a program that stands in for bert-jax.

Installing libraries is NOT tested: on the workers, `python3` and `uv` are stubs that install nothing.
"""

import json
import os
import random
import subprocess
import sys
import time
from pathlib import Path

import pytest

# Notes its arguments, and runs until $CLOUD/exit-HOST or $CLOUD/exit gives it a status.
PROGRAM = """#!/bin/bash
HOST=${HOST:-task-${SLURM_ARRAY_TASK_ID:-job$SLURM_JOB_ID}-$SLURM_PROCID}
trap 'echo saved; exit 143' TERM
printf '%s\\0' "$@" >"$CLOUD/draft-$HOST" && env -0 >"$CLOUD/env-$HOST" && mv "$CLOUD/draft-$HOST" "$CLOUD/words-$HOST"
echo "every host says this"
echo "I am $HOST"
echo "$HOST" >>"$CLOUD/starts"
until status=$(cat "$CLOUD/exit-$HOST" || cat "$CLOUD/exit") && [[ $status ]]; do sleep 0.1; done 2>/dev/null
echo "$HOST ends"
exit "$status"
"""
IMAGE = {
    "hostname": '#!/bin/sh\necho "$HOST"',
    "python3": '#!/bin/sh\nmkdir -p tools/bin && ln -sf "$CLOUD/image/uv" tools/bin/uv',
    "uv": """#!/bin/sh
        [ "$1" != venv ] || { mkdir -p venv/bin; exec ln -sf "$CLOUD/program" venv/bin/python; }
        [ ! -e "$CLOUD/no_wheels" ] || { echo "No solution found" >&2; exit 1; }
        echo "$HOST" >>"$CLOUD/installs"
    """,
}


class Cloud:
    def __init__(self, folder):
        self.folder = folder
        for name in ("slices", "homes", "bin", "image"):
            (folder / name).mkdir(parents=True)
        gcloud = f'#!/bin/sh\nexec "{sys.executable}" -IS "{Path(__file__).with_name("gcloud.py")}" "$@"'
        for name, text in {"bin/gcloud": gcloud, "program": PROGRAM, **{f"image/{n}": IMAGE[n] for n in IMAGE}}.items():
            self.put(name, text).chmod(0o755)

    def put(self, name, text=""):
        (self.folder / name).write_text(str(text))
        return self.folder / name

    def lines(self, name):
        return (self.folder / name).read_text().splitlines() if (self.folder / name).exists() else []

    def words(self, host, kind="words"):
        return [os.fsdecode(word) for word in (self.folder / f"{kind}-{host}").read_bytes().split(b"\0")[:-1]]

    def calls(self, verb=""):
        return [line for line in map(json.loads, self.lines("calls")) if verb in ("", line[4])]

    def slices(self):
        return sorted(os.listdir(self.folder / "slices"))

    def add_slice(self, name, **changes):
        held = {"type": "v5litepod-16", "labels": {}, "spot": False, "request": None, "node": "READY"}
        self.put(f"slices/{name}", json.dumps(held | changes))

    def preempt(self, name):
        line = [self.folder / "bin/gcloud", "compute", "tpus", "queued-resources", "preempt", name, "--zone=z"]
        subprocess.run(line, check=True)

    def await_starts(self, count):
        self.until(lambda: len(self.lines("starts")) >= count)

    @staticmethod
    def until(condition):
        """The limit only keeps a failure from hanging."""
        limit = time.monotonic() + 300
        while not condition():
            assert time.monotonic() < limit
            time.sleep(0.05)


@pytest.fixture
def cloud(tmp_path, monkeypatch):
    """The stand-in is all that is on the PATH, so no test can reach a real gcloud."""
    made = Cloud(tmp_path / "cloud")
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.setenv("CLOUD", str(made.folder))
    monkeypatch.setenv("PATH", str(made.folder / "bin"))
    yield made
    (made.folder / "offline").unlink(missing_ok=True)
    for name in made.slices():
        made.preempt(name)


@pytest.fixture
def hostile():
    """300 words made of what a shell, gcloud, ssh, sbatch or srun might read as its own."""
    pieces = [
        *"'\"\\`$;&|<>(){}[]*?~!#%:,=^ \t\n\r-",
        "  ",
        "$(touch hacked)",
        "`touch hacked`",
        "$HOME",
        "%j",
        "%TPU%",
    ]
    pieces += ["--", "--zone=x", "\n#SBATCH --hold\n", "EOF", "日本語", "\udcff", "\x1b[2J", "a"]
    draw = random.Random(0)
    return ["", *pieces, *("".join(draw.choices(pieces, k=draw.randint(2, 8))) for _ in range(299 - len(pieces)))]
