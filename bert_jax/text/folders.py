"""Looking for a data set among a user's folders."""

import contextlib
import os
import re
from collections.abc import Iterator

from etils import epath

from bert_jax.errors import UserError
from bert_jax.files import PathLike, is_local, to_path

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


def visible_in(folder: epath.Path) -> list[epath.Path]:
    return sorted(child for child in folder.iterdir() if not child.name.startswith((".", "~$", "__")))


def walk(root: epath.Path) -> Iterator[epath.Path]:
    """Folders, shallowest first. One that cannot be listed cannot hold the set."""
    queue = [(root, 0)] if root.is_dir() else []
    for folder, depth in queue:
        yield folder
        if depth < MAX_DEPTH and len(queue) < MAX_FOLDERS:
            with contextlib.suppress(OSError):
                queue += [(child, depth + 1) for child in visible_in(folder) if child.is_dir()]


def plain_name(folder: epath.Path) -> str:
    return re.sub(r"[\W_]", "", folder.name.lower())


def folders_called(pattern: str, root: str) -> list[epath.Path]:
    """Those under --task_data whose names match, in lower case and without punctuation."""
    return [folder for folder in walk(existing(root, "--task_data")) if re.fullmatch(pattern, plain_name(folder))]
