"""What `data.source` names, as parts that each have a content hash and yield documents."""

import functools
import glob
import hashlib
import os
import re
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from etils import epath

from bert_jax.config.schema import DataConfig
from bert_jax.errors import UserError, suggest
from bert_jax.files import is_local, to_path
from bert_jax.text import stories, streams, tables, tfds
from bert_jax.text.plain import read_plain

BUILTIN = {"stories": stories.generate_stories}
TEXT_COLUMNS = ("text", "content", "body", "document", "article", "sentence", "paragraph", "review")
UNREADABLE = (".zip", ".tar", ".tgz", ".7z", ".zst", ".pdf", ".doc", ".docx", ".rtf", ".epub", ".xls", ".xlsx")
JSON_START = re.compile(r'(\[\s*)?\{\s*"[^"]*"\s*:')


@dataclass(frozen=True)
class Part:
    name: str
    digest: str  # of everything that decides its documents, apart from the settings
    read: Callable[[], tuple[str, Iterable[str]]]  # how it was understood, and its documents
    synthetic: bool = False


def find_parts(data: DataConfig) -> list[Part]:
    names = split_source(data.source)
    if not names:
        raise UserError(
            "data.source is empty. Name files, folders or globs, tfds:NAME, or builtin:stories (synthetic)."
        )
    parts: dict[str, Part] = {}
    for name in names:
        if name.startswith("builtin:"):
            parts[name] = _builtin_part(name)
        elif name.startswith("tfds:"):
            parts[name] = _tfds_part(name, data)
        else:
            files = find_files(name)
            for path, digest in zip(files, _hash_files(files), strict=True):
                part = Part(str(path), streams.format_suffix(path) + digest, functools.partial(_read_file, path, data))
                parts.setdefault(os.path.realpath(path) if is_local(path) else str(path), part)  # a file counts once
    return list(parts.values())


def split_source(source: str) -> list[str]:
    """Splits at commas, except those within a path that exists."""
    pieces, names = source.split(","), []
    while pieces:
        joined = (",".join(pieces[:count]).strip() for count in range(len(pieces), 1, -1))
        name = next((name for name in joined if name.count("://") <= 1 and _matches(name)), pieces[0].strip())
        names.append(name)
        del pieces[: name.count(",") + 1]
    return [name for name in names if name]


def find_files(name: str) -> list[epath.Path]:
    if not (matches := _matches(name)):
        raise UserError(f"data.source: nothing is at {to_path(name)}. Check the path or the pattern.")
    if not (files := [file for match in matches for file in _walk(match)]):
        raise UserError(f"data.source: {name} holds no files, hidden ones aside. Name a folder with text in it.")
    return files


def _matches(name: str) -> list[epath.Path]:
    if name.startswith(("http://", "https://")):
        raise UserError(f"data.source: {name} is a web address. Download it, and name the file.")
    if is_local(name):
        name = os.path.expanduser(name)
        return [to_path(path) for path in ([name] if os.path.exists(name) else sorted(glob.glob(name, recursive=True)))]
    try:
        if to_path(name).exists():
            return [to_path(name)]
        bucket, pattern = re.fullmatch(r"(\w+://[^/]*)/?(.*)", name).groups()  # type: ignore[union-attr]
        return sorted(path for path in to_path(bucket).glob(pattern) if not path.name.startswith("."))
    except Exception as error:  # each storage library has errors of its own
        raise UserError(f"data.source: {name} cannot be listed ({error}). Check the path and your access.") from error


def _walk(path: epath.Path) -> Iterator[epath.Path]:
    if not path.is_dir():
        if is_local(path) and not os.path.isfile(path):
            raise UserError(f"data.source: {path} is a pipe, a device or a broken link. Name ordinary files only.")
        yield path
        return
    try:
        children = sorted(path.iterdir())
    except OSError as error:
        raise UserError(f"data.source: {path} cannot be listed: {error.strerror}. Check your access.") from error
    for child in children:
        if not child.name.startswith("."):
            yield from _walk(child)


def _hash_files(files: list[epath.Path]) -> list[str]:
    def hash_file(path: epath.Path) -> str:
        digest = hashlib.sha256()
        with streams.open_bytes(path, decompress=False) as file:
            while block := file.read(1 << 18):
                digest.update(block)
        return digest.hexdigest()

    pool = ThreadPoolExecutor()
    try:
        return list(pool.map(hash_file, files))
    finally:
        pool.shutdown(cancel_futures=True)


def _builtin_part(name: str) -> Part:
    if (generate := BUILTIN.get(name.removeprefix("builtin:"))) is None:
        offer = suggest(name, [f"builtin:{known}" for known in BUILTIN])
        raise UserError(f"data.source: no synthetic corpus is called {name}. {offer}")
    (grammar,) = _hash_files([to_path(stories.__file__)])
    return Part(name, name + grammar, lambda: ("synthetic text", generate()), synthetic=True)


def _tfds_part(name: str, data: DataConfig) -> Part:
    builder, split = tfds.open_dataset(name)
    digest = split + "".join(_hash_files(tfds.split_files(builder, split)))
    return Part(name, digest, lambda: ("TFDS", _texts(name, tfds.read_rows(builder, split, [_text_column(data)]))))


def _text_column(data: DataConfig) -> tables.Column:
    return tables.Column((data.column,) if data.column else TEXT_COLUMNS, "data.column")


def _read_file(path: epath.Path, data: DataConfig) -> tuple[str, Iterable[str]]:
    suffix = streams.format_suffix(path)
    if suffix in UNREADABLE:
        raise UserError(f"{path} is a binary {suffix} file. Unpack it or save it as text, or leave it out.")
    kind = tables.FORMATS.get(suffix) or ("JSON" if JSON_START.match(streams.first_line(path, data.encoding)) else "")
    if not kind:
        return read_plain(path, data.encoding, data.language)
    return kind, _texts(str(path), tables.read_table(path, [_text_column(data)], data.encoding, kind))


def _texts(name: str, rows: Iterable[tables.Row]) -> Iterator[str]:
    for line, (value,) in rows:
        text = _as_text(value)
        if text is None:
            raise UserError(f"{name}, line {line}: {value!r:.40} is not text. Name the text's column with data.column.")
        if len(text) > streams.MAX_CHARACTERS:
            raise streams.too_long(name, line)
        yield text


def _as_text(value: Any) -> str | None:
    """None where the value cannot be text. A list holds paragraphs; null and NaN are how tables write an empty cell."""
    if isinstance(value, str):
        return value
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError:
            return None
    if isinstance(value, list):
        paragraphs = [text for text in map(_as_text, value) if text is not None]
        return "\n".join(paragraphs) if len(paragraphs) == len(value) else None
    return "" if value is None or value != value else None
