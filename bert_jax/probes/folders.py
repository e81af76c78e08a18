"""Finding a probe's files."""

import contextlib
import os
import re
from collections.abc import Collection, Iterator
from typing import Any

from etils import epath

from bert_jax.errors import UserError
from bert_jax.files import PathLike, is_local, to_path
from bert_jax.text.streams import format_suffix
from bert_jax.text.tokens import HALF_A_CHARACTER

MAX_DEPTH = 4
MAX_FOLDERS = 10_000


def existing(name: PathLike, flag: str) -> epath.Path:
    if os.fspath(name).startswith(("http://", "https://")):
        raise UserError(f"{flag}: {name} is a web address. Download it, and name the file.")
    if not (path := to_path(name)).exists():
        raise UserError(f"{flag}: nothing is at {path}. Check the path.")
    if is_local(path) and not path.is_dir() and not os.path.isfile(path):
        raise UserError(f"{flag}: {path} is a pipe or a device. Save the rows in a file, and name that.")
    return path


def walk(root: epath.Path) -> Iterator[epath.Path]:
    """Folders, shallowest first."""
    queue = [(root, 0)] if root.is_dir() else []
    for folder, depth in queue:
        yield folder
        if depth < MAX_DEPTH and len(queue) < MAX_FOLDERS:
            with contextlib.suppress(OSError):
                queue += [(child, depth + 1) for child in _children(folder) if child.is_dir()]


def data_files(data: PathLike, suffixes: Collection[str], deep: bool = False) -> list[epath.Path]:
    """The file itself, or those of a folder. A download's `data` folder stands for it. `deep` looks in all others."""
    path, kinds = existing(data, "--data"), ", ".join(suffixes)
    if not path.is_dir():
        if format_suffix(path) not in suffixes:
            raise UserError(f"--data: the name of {path} does not show its format. End it with one of {kinds}.")
        return [path]
    for folders in [walk(path)] if deep else [[path], [path / "data"]]:
        children = [child for folder in folders if folder.is_dir() for child in _children(folder)]
        if found := [child for child in children if format_suffix(child) in suffixes and not child.is_dir()]:
            return found
    raise UserError(f"--data: {path} has no file that ends with {kinds}. Name the folder that holds them.")


def bare_name(path: epath.Path) -> str:
    """`a.b.CSV.gz` gives `a.b`."""
    return path.name[: path.name.lower().rindex(format_suffix(path))]


def plain_name(folder: epath.Path) -> str:
    return re.sub(r"[\W_]", "", folder.name.lower())


def cell_text(cell: Any, path: epath.Path, line: int) -> str:
    if isinstance(cell, list | dict):
        raise UserError(f"{path}, line {line}: {str(cell)[:40]} is not text. Give each field as one string.")
    return "" if cell is None else HALF_A_CHARACTER.sub("\ufffd", str(cell).strip())


def _children(folder: epath.Path) -> list[epath.Path]:
    return sorted(child for child in folder.iterdir() if not child.name.startswith((".", "~$", "__")))
