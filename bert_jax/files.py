"""Paths and small stored files, the same on a disk and in a bucket."""

import contextlib
import json
import os
import re
import secrets
from collections.abc import Iterator
from typing import IO, Any

from etils import epath

from bert_jax.errors import UserError

PathLike = str | os.PathLike[str]


def is_local(path: PathLike) -> bool:
    return "://" not in os.fspath(path)


def to_path(path: PathLike) -> epath.Path:
    if is_local(path):
        return epath.Path(os.path.abspath(os.path.expanduser(path)))
    _fsspec()
    return epath.Path(path)


def file_system(path: PathLike) -> Any:
    """The library under epath, for what epath lacks: listings with checksums, and uploads that are all or nothing."""
    return _fsspec().filesystem(os.fspath(path).partition("://")[0])


def _fsspec() -> Any:
    import fsspec

    # By default gcsfs keeps a folder's listing for ever, and so misses what other workers and TensorStore write.
    fsspec.config.conf.setdefault("gcs", {}).setdefault("use_listings_cache", False)
    return fsspec


def cache_path(cache_dir: PathLike | None) -> epath.Path:
    """Where token stores are kept."""
    return to_path(cache_dir or os.environ.get("BERT_JAX_CACHE") or _default_cache())


def local_cache(cache_dir: PathLike | None) -> epath.Path:
    """The same if it is on a disk, and otherwise this host's own: for memory maps, drafts and compiled programs."""
    return next(filter(is_local, map(cache_path, (cache_dir, None, _default_cache()))))


def _default_cache() -> str:
    return f"{os.environ.get('XDG_CACHE_HOME') or '~/.cache'}/bert_jax"


def write_whole(path: epath.Path, content: str | bytes) -> None:
    """Readers see the old content or the new, never a part. A bucket gives that by itself; a disk needs a rename."""
    data = content.encode() if isinstance(content, str) else content
    if is_local(path):
        with _draft_of(path, path.parent) as draft:
            draft.write_bytes(data)
    else:
        file_system(path).pipe_file(os.fspath(path), data)


@contextlib.contextmanager
def writing_whole(path: epath.Path, scratch: epath.Path) -> Iterator[IO[bytes]]:
    """The same for a large file. It is drafted in `scratch`, which must be on the same disk if `path` is on one."""
    with _draft_of(path, scratch) as draft, open(draft, "wb") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())


@contextlib.contextmanager
def _draft_of(path: epath.Path, folder: epath.Path) -> Iterator[epath.Path]:
    folder.mkdir(parents=True, exist_ok=True)
    draft = folder / f".{path.name}.{secrets.token_hex(6)}.draft"  # hosts that share a disk may share process ids
    try:
        yield draft
        (os.replace if is_local(path) else upload)(draft, path)
    except OSError as error:
        if not error.errno:
            raise
        raise OSError(error.errno, error.strerror, os.fspath(path)) from error  # a failed write names no file
    finally:
        draft.unlink(missing_ok=True)


def upload(file: epath.Path, target: epath.Path) -> None:
    """If it is interrupted, `target` stays as it was. epath's own copy would leave the part that it had written."""
    file_system(target).put_file(os.fspath(file), os.fspath(target))


def download(source: epath.Path, file: epath.Path) -> None:
    file_system(source).get_file(os.fspath(source), os.fspath(file))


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
