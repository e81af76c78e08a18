"""What is launched, and what comes of it."""

import hashlib
import json
import shlex
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from bert_jax.errors import UserError

PACKAGE = Path(__file__).parents[1]


class Job(NamedTuple):
    """A bert-jax command that has been parsed and planned."""

    words: tuple[str, ...]  # after `bert-jax`
    flags: Mapping[str, Any]  # those that were given
    settings: Sequence[Mapping[str, Any]] = ()  # of each arm, by dotted name, and the files of each task
    runs: int = 1  # the most shards that would each have work

    def require_divisible(self, flag: str, *commands: str) -> None:
        if self.words[0] not in commands or self.flags.get("shard"):
            raise UserError(f"{flag} divides a {' or a '.join(commands)} by itself. Give it one, with no --shard.")


class Launched(NamedTuple):
    data: dict[str, Any]
    text: str
    status: int = 0


class ToolFailed(UserError):
    """gcloud or one of Slurm's commands. Its `status` is None if it gave no answer in time."""

    def __init__(self, line: Sequence[str], status: int | None, output: str) -> None:
        tool = " ".join(word for word in line[:5] if word[0].isalpha())
        super().__init__("\n".join([f"`{tool}` failed:", *output.strip().splitlines()[-20:]]))
        self.status = status


def call(line: Sequence[str], seconds: float, folder: str | None = None) -> str:
    """The standard output of a tool. No shell reads the line, and the tool can ask no questions."""
    try:
        done = subprocess.run(line, stdin=subprocess.DEVNULL, capture_output=True, timeout=seconds, cwd=folder)
    except FileNotFoundError:
        raise UserError(f"{line[0]} is not on the PATH. Launch where it is installed, or add --dry_run.") from None
    except subprocess.TimeoutExpired:
        raise ToolFailed(line, None, f"no answer in {seconds:.0f} seconds") from None
    if done.returncode:
        raise ToolFailed(line, done.returncode, (done.stdout + done.stderr).decode(errors="replace"))
    return done.stdout.decode(errors="replace")


def python_line(python: str, words: Sequence[str]) -> str:
    """For a shell. -P keeps a user's file, such as an experiment named tokenizers.py, from hiding a library."""
    return f"exec {python} -P -m bert_jax {shlex.join(words)}"


def identity(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, default=bytes.hex).encode()).hexdigest()[:12]
