"""Paths and small stored files, the same on a disk and in a bucket."""

import json
import os
import re
from typing import Any

from etils import epath

from bert_jax.errors import UserError

PathLike = str | os.PathLike[str]


def is_local(path: PathLike) -> bool:
    return "://" not in os.fspath(path)


def to_path(path: PathLike) -> epath.Path:
    return epath.Path(os.path.abspath(os.path.expanduser(path)) if is_local(path) else path)


def cache_path(cache_dir: PathLike | None) -> epath.Path:
    """Where token stores and compiled programs are kept."""
    home = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    return to_path(cache_dir or os.environ.get("BERT_JAX_CACHE") or f"{home}/bert_jax")


def write_whole(path: epath.Path, content: str | bytes) -> None:
    """Readers see the old content or the new, never a part. A bucket gives that by itself; a disk needs a rename."""
    data = content.encode() if isinstance(content, str) else content
    path.parent.mkdir(parents=True, exist_ok=True)
    if not is_local(path):
        path.write_bytes(data)
        return
    draft = path.with_name(f".{path.name}.{os.getpid()}.draft")
    try:
        draft.write_bytes(data)
        os.replace(draft, path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from error  # a failed write names no file
    finally:
        draft.unlink(missing_ok=True)


def inert(cell: Any) -> Any:
    """A spreadsheet runs text that starts like a formula, unless an apostrophe comes first. A number is no formula."""
    is_formula = isinstance(cell, str) and re.match(r"\s*[-=+@]", cell) and not re.fullmatch(r"[-+][\d.]+", cell)
    return f"'{cell}" if is_formula else cell


def write_record(path: epath.Path, record: dict[str, Any], version: int = 1) -> None:
    """Stores a JSON object with the version of its format."""
    write_whole(path, json.dumps({"version": version, **record}, indent=2, ensure_ascii=False) + "\n")


def read_record(path: epath.Path, version: int = 1) -> dict[str, Any]:
    """What `write_record` stored. `version` is the newest format that the caller understands."""
    try:
        record = json.loads(path.read_bytes())
        is_newer = record.pop("version") > version
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise UserError(f"{path} is damaged, or was not written by bert_jax. Use another folder.") from error
    if is_newer:
        raise UserError(f"{path} was written by a newer bert_jax. Upgrade to open it.")
    return record
