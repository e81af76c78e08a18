"""All that goes to a TPU worker: this copy of the code, the user's named files, the libraries and the command.

The user's arguments travel inside it, quoted once, so that neither gcloud nor ssh ever reads them.
"""

import importlib.metadata
import io
import os
import re
import shlex
import sys
import tarfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from bert_jax.config.presets import declarations, shipped
from bert_jax.errors import UserError
from bert_jax.launchers.job import PACKAGE, Job, identity, python_line

MOST_BYTES = 10_000_000  # of one of the user's files
_CODE = (".py", ".html")
_PYTHON = "~/.bert_jax/venv/bin/python"


class Bundle(NamedTuple):
    job: str  # the same for the same command and files. Code is left out, so that editing it does not stop a reattach.
    members: dict[str, bytes]

    @property
    def name(self) -> str:
        return f"bert-jax-{self.job}.tgz"

    def write(self, folder: str) -> None:
        with tarfile.open(Path(folder, self.name), "w:gz") as archive:
            for name, content in self.members.items():
                member = tarfile.TarInfo(name)
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))


def with_own_files(job: Job, include: Sequence[str]) -> tuple[Job, dict[str, bytes]]:
    """The user's files, by their paths from the workers' current folder, and the command that finds them there."""
    files, words = {}, list(job.words)
    for flag, folder in (("config", "configs"), ("experiment", "experiments")):
        value = job.flags.get(flag) or ""
        parts = value.rsplit(":", 1) if flag == "config" else [value]  # a recipe and its size may each be a file
        for index, part in enumerate(parts):
            if part not in shipped(folder) and os.path.isfile(part):
                parts[index] = part if _is_below(part) else f"_{flag}{index}/{os.path.basename(part)}"
                files[os.path.normpath(parts[index])] = _read(part)
        if ":".join(parts) != value:
            words.append(f"--{flag}={':'.join(parts)}")  # the last of a flag stands
    for path in include:
        if not _is_below(path) or not os.path.isfile(path):
            raise UserError(f"--include={path}: name a file by its path from the current folder, with no '..'.")
        files[os.path.normpath(path)] = _read(path)
    return job._replace(words=tuple(words)), files


def bundle(job: Job, files: Mapping[str, bytes], env: Sequence[str] = ()) -> Bundle:
    exports = ["BERT_JAX_HOSTS=auto", "PYTHONPATH=~/.bert_jax/job/code", "PYTHONUNBUFFERED=1", *map(shlex.quote, env)]
    script = ["cd ~/.bert_jax/job/files", f"export {' '.join(exports)}", python_line(_PYTHON, job.words)]
    members = {
        "worker.sh": (declarations("launch") / "worker.sh").read_bytes(),
        "python": f"{sys.version_info.major}.{sys.version_info.minor}\n".encode(),
        "requirements.txt": "".join(f"{line}\n" for line in requirements()).encode(),
        "command.sh": os.fsencode("\n".join(script) + "\n"),
        **{f"files/{name}": content for name, content in files.items()},
        **{f"code/bert_jax/{name}": path.read_bytes() for name, path in _code().items()},
    }
    return Bundle(identity(job.words, dict(files), list(env)), members)


def requirements() -> list[str]:
    """The libraries at the versions installed here, so that a slice made next week gets the same ones."""
    lines = []
    for requirement in importlib.metadata.requires("bert_jax") or []:
        wanted, _, marker = requirement.partition(";")
        extra = re.search(r"extra == .(\w+)", marker)
        name, parts = re.match(r"([\w.-]+)(\[.*?\])?", wanted).groups("")  # type: ignore[union-attr]
        version = next((found.version for found in importlib.metadata.distributions(name=name)), "")
        if not extra or extra[1] == "tpu" or (extra[1] == "ja" and version):
            lines.append(f"{name}{parts}=={version.partition('+')[0]}" if version else wanted)
    return lines


def _code() -> dict[str, Path]:
    """Laid out as in a wheel. Source files only, whatever else lies among them."""
    files = {path.relative_to(PACKAGE).as_posix(): path for path in sorted(PACKAGE.rglob("*"))}
    for folder in ("configs", "experiments"):
        files |= {f"{folder}/{path.name}": path for path in shipped(folder).values()}
    return {name: path for name, path in files.items() if name.endswith(_CODE) and "/." not in f"/{name}"}


def _is_below(path: str) -> bool:
    return not os.path.isabs(path) and ".." not in Path(path).parts


def _read(path: str) -> bytes:
    if os.path.getsize(path) > MOST_BYTES:
        raise UserError(f"{path} is over {MOST_BYTES:,} bytes, the most that launch copies. Put data in a bucket.")
    return Path(path).read_bytes()
