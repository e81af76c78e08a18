"""Finding a probe's files."""

from collections.abc import Collection
from typing import Any

from etils import epath

from bert_jax.errors import UserError
from bert_jax.files import PathLike
from bert_jax.text.folders import existing, visible_in, walk
from bert_jax.text.sizes import check_file_size
from bert_jax.text.streams import format_suffix
from bert_jax.text.tables import as_text


def data_files(data: PathLike, suffixes: Collection[str], deep: bool = False) -> list[epath.Path]:
    """The file itself, or those of a folder. A download's `data` folder stands for it. `deep` looks in all others."""
    paths = _find_files(existing(data, "--data"), suffixes, deep)
    for path in paths:
        check_file_size(path)
    return paths


def _find_files(path: epath.Path, suffixes: Collection[str], deep: bool) -> list[epath.Path]:
    kinds = ", ".join(suffixes)
    if not path.is_dir():
        if format_suffix(path) not in suffixes:
            raise UserError(f"--data: the name of {path} does not show its format. End it with one of {kinds}.")
        return [path]
    for folders in [walk(path)] if deep else [[path], [path / "data"]]:
        children = [child for folder in folders if folder.is_dir() for child in visible_in(folder)]
        if found := [child for child in children if format_suffix(child) in suffixes and not child.is_dir()]:
            return found
    raise UserError(f"--data: {path} has no file that ends with {kinds}. Name the folder that holds them.")


def bare_name(path: epath.Path) -> str:
    """`a.b.CSV.gz` gives `a.b`."""
    return path.name[: path.name.lower().rindex(format_suffix(path))]


def cell_text(cell: Any, path: epath.Path, line: int) -> str:
    return as_text(cell, f"{path}, line {line}").strip()
