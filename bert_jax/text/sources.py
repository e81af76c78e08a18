"""What `data.source` names, as parts that each yield documents."""

import functools
import glob
import os
import statistics
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from etils import epath

from bert_jax.config.schema import DataConfig
from bert_jax.errors import UserError, suggest
from bert_jax.files import file_system, is_local, to_path
from bert_jax.text import stories, streams, tables, tfds
from bert_jax.text.plain import read_plain

BUILTIN = {"stories": stories.generate_stories}
TEXT_COLUMNS = ("text", "content", "body", "document", "article", "sentence", "paragraph", "review")
# So many plain files, mostly so small, are articles. Cut into paragraphs, each would reach both training and the exam.
MANY_FILES, ARTICLE_BYTES = 20, 100_000


class File(NamedTuple):
    path: epath.Path
    size: int
    checksum: str = ""  # a bucket knows one; a local file has to be read


@dataclass(frozen=True)
class Part:
    name: str
    size: int  # in bytes, as stored
    label: str  # with the settings and the bytes of `file`, it decides the documents
    file: epath.Path | None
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
            parts |= {part.name: part for part in _tfds_parts(name, data)}
        else:
            files = find_files(name)
            are_articles = len(files) >= MANY_FILES and statistics.median(x.size for x in files) <= ARTICLE_BYTES
            for file in files:
                path = file.path
                label = streams.format_suffix(path) + " article" * are_articles
                part = _part(str(path), file, label, functools.partial(_read_file, path, data, are_articles))
                parts.setdefault(os.path.realpath(path) if is_local(path) else str(path), part)  # a file counts once
    return list(parts.values())


def require_outside(source: str, workdir: epath.Path) -> None:
    """Refuses a workdir whose files would be read as text the next time."""
    for name in split_source(source) if is_local(workdir) else ():
        for folder in _matches(name) if is_local(name) else ():
            inner = os.path.relpath(os.path.realpath(workdir), os.path.realpath(str(folder)))
            if os.path.isdir(str(folder)) and (inner == "." or not _is_hidden(inner.split(os.sep))):  # as ".." is
                raise UserError(f"--workdir={workdir} lies in data.source={name}, whose files are all read. Move one.")


def split_source(source: str) -> list[str]:
    """Splits at commas, except those within a path that exists."""
    pieces, names = source.split(","), []
    while pieces:
        joined = (",".join(pieces[:count]).strip() for count in range(len(pieces), 1, -1))
        name = next((name for name in joined if name.count("://") <= 1 and _matches(name)), pieces[0].strip())
        names.append(name)
        del pieces[: name.count(",") + 1]
    return [name for name in names if name]


def find_files(name: str) -> list[File]:
    if not (matches := _matches(name)):
        raise UserError(f"data.source: nothing is at {to_path(name)}. Check the path or the pattern.")
    if not (files := [file for match in matches for file in ([match] if isinstance(match, File) else _walk(match))]):
        raise UserError(f"data.source: {name} holds no files, hidden ones aside. Name a folder with text in it.")
    return files


def _matches(name: str) -> list[epath.Path | File]:
    """A bucket's listing describes its files, which saves a request for each."""
    if name.startswith(("http://", "https://")):
        raise UserError(f"data.source: {name} is a web address. Download it, and name the file.")
    if is_local(name):
        name = os.path.expanduser(name)
        return [to_path(path) for path in ([name] if os.path.exists(name) else sorted(glob.glob(name, recursive=True)))]
    try:
        bucket = file_system(name)
        entries = [bucket.info(name)] if bucket.exists(name) else bucket.glob(name, detail=True).values()
    except Exception as error:  # each storage library has errors of its own
        raise UserError(f"data.source: {name} cannot be listed ({error}). Check the path and your access.") from error
    named = to_path(name).parts
    return [match for path, match in _listed(name, entries) if not _is_hidden(set(path.parts) - set(named))]


def _listed(name: str, entries: Iterable[dict[str, Any]]) -> list[tuple[epath.Path, epath.Path | File]]:
    """A bucket's entries in the order of a disk's. A name that ends in a slash only marks a folder."""
    found: dict[epath.Path, epath.Path | File] = {}
    for entry in entries:
        path = to_path(f"{name.partition('://')[0]}://{entry['name']}")
        checksum = [entry["size"], *(entry.get(key) for key in ("crc32c", "md5Hash", "ETag"))]
        is_file = entry["type"] == "file" and not entry["name"].endswith("/")
        found[path] = File(path, entry["size"], str(checksum)) if is_file else path
    return sorted(found.items())


def _is_hidden(names: Iterable[str]) -> bool:
    return any(name.startswith(".") or name.endswith("~") for name in names)


def _walk(path: epath.Path) -> Iterator[File]:
    if not is_local(path):
        for inner, file in _listed(str(path), file_system(path).find(str(path), detail=True).values()):
            if isinstance(file, File) and not _is_hidden(inner.parts[len(path.parts) :]):
                yield file
    elif path.is_dir():
        try:
            children = sorted(path.iterdir())
        except OSError as error:
            raise UserError(f"data.source: {path} cannot be listed: {error.strerror}. Check your access.") from error
        yield from (file for child in children if not _is_hidden([child.name]) for file in _walk(child))
    elif os.path.isfile(path):
        yield File(path, os.path.getsize(path))
    else:
        raise UserError(f"data.source: {path} is a pipe, a device or a broken link. Name ordinary files only.")


def _part(name: str, file: File, label: str, read: Callable[[], tuple[str, Iterable[str]]]) -> Part:
    return Part(name, file.size, label + file.checksum, None if file.checksum else file.path, read)


def _builtin_part(name: str) -> Part:
    if (generate := BUILTIN.get(name.removeprefix("builtin:"))) is None:
        offer = suggest(name, [f"builtin:{known}" for known in BUILTIN])
        raise UserError(f"data.source: no synthetic corpus is called {name}. {offer}")
    return Part(name, 0, name, to_path(stories.__file__), lambda: ("synthetic text", generate()), synthetic=True)


def _tfds_parts(name: str, data: DataConfig) -> Iterator[Part]:
    """One for each of the split's files, read as the slice of the data set that the file holds."""
    builder, split = tfds.open_dataset(name)
    files = {file.path.name: file for file in find_files(os.fspath(builder.data_path))}
    starts = {}
    for info in builder.info.splits.values():
        start = 0
        for shard in info.file_instructions:
            starts[to_path(shard.filename).name] = info.name, start
            start += shard.examples_in_shard
    for shard in builder.info.splits[split].file_instructions:
        if (file := to_path(shard.filename).name) not in files:
            raise UserError(f"data.source: {name} lacks {shard.filename}. Fetch or build the data set again.")
        whole, start = starts[file]
        end = shard.skip + shard.take if shard.take >= 0 else shard.examples_in_shard
        rows = f"{whole}[{start + shard.skip}:{start + end}]"
        place = f"{name.partition('@')[0]}@{rows}"
        yield _part(place, files[file], rows, functools.partial(_read_tfds, place, builder, rows, data))


def _read_tfds(name: str, builder: Any, rows: str, data: DataConfig) -> tuple[str, Iterable[str]]:
    return "TFDS", _texts(name, tfds.read_rows(builder, rows, [_text_column(data)]))


def _text_column(data: DataConfig) -> tables.Column:
    return tables.Column.named(data.column, TEXT_COLUMNS, "data.column")


def _read_file(path: epath.Path, data: DataConfig, is_article: bool) -> tuple[str, Iterable[str]]:
    if not (kind := tables.find_format(path, data.encoding)):
        return read_plain(path, data.encoding, data.language, is_article)
    return kind, _texts(str(path), tables.read_table(path, [_text_column(data)], data.encoding, kind))


def _texts(name: str, rows: Iterable[tables.Row]) -> Iterator[str]:
    for line, (value,) in rows:
        text = _as_document(value)
        if text is None:
            raise UserError(f"{name}, line {line}: {value!r:.40} is not text. Name the text's column with data.column.")
        if len(text) > streams.MAX_CHARACTERS:
            raise streams.too_long(f"{name}, line {line}")
        yield text


def _as_document(value: Any) -> str | None:
    """None where the value cannot be text. A list holds paragraphs; null and NaN are how tables write an empty cell."""
    if isinstance(value, str):
        return value
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError:
            return None
    if isinstance(value, list):
        paragraphs = [text for text in map(_as_document, value) if text is not None]
        return "\n".join(paragraphs) if len(paragraphs) == len(value) else None
    return "" if value is None or value != value else None
