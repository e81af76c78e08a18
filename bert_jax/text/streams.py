"""A file's bytes and lines, through any compression. Whatever goes wrong becomes a message that names the file."""

import bz2
import contextlib
import gzip
import io
import lzma
import re
import zlib
from collections.abc import Iterator
from typing import Any

from etils import epath

from bert_jax.errors import UserError

MAX_CHARACTERS = 16_000_000  # in a line or a document; five times the length of War and Peace
DECOMPRESSORS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
HALF_A_CHARACTER = re.compile("[\ud800-\udfff]")  # JSON can spell these, as where an emoji was cut in two


def whole_characters(text: str) -> str:
    """With U+FFFD in the place of each half, so that offsets stay as they were."""
    try:
        text.encode()  # much faster than a search
    except UnicodeEncodeError:
        return HALF_A_CHARACTER.sub("\ufffd", text)
    return text


def is_compressed(path: epath.Path) -> bool:
    return path.suffix.lower() in DECOMPRESSORS


def format_suffix(path: epath.Path) -> str:
    """`a.CSV.gz` gives `.csv`."""
    return (epath.Path(path.stem) if is_compressed(path) else path).suffix.lower()


def too_long(place: str) -> UserError:
    return UserError(f"{place}: this text is over the limit of {MAX_CHARACTERS:,} characters. Split it up.")


@contextlib.contextmanager
def open_bytes(path: epath.Path, decompress: bool = True) -> Iterator[Any]:
    try:
        with path.open("rb") as file:
            if decompress and is_compressed(path):
                with DECOMPRESSORS[path.suffix.lower()](file) as stream:
                    yield stream
            else:
                yield file
    except (OSError, EOFError, lzma.LZMAError, zlib.error) as error:
        if reason := getattr(error, "strerror", None):
            raise UserError(f"{path} cannot be read: {reason}. Mend that, or leave the file out.") from error
        raise UserError(f"{path} is cut short or damaged ({error}). Fetch or make it again.") from error


def read_blocks(path: epath.Path) -> Iterator[bytes]:
    with open_bytes(path) as file:
        while block := file.read(1 << 20):
            yield block


def read_lines(path: epath.Path, encoding: str, in_parts: bool = False) -> Iterator[str]:
    """Lines, with every kind of line end as a newline. With `in_parts`, a long line comes in several parts."""
    try:
        io.TextIOWrapper(io.BytesIO(), encoding)
    except LookupError as error:
        raise UserError(f"data.encoding: {encoding!r} is unknown. Use a name such as utf-8 or cp932.") from error
    not_text = (
        f"this is not {encoding} text. Name its encoding with data.encoding (such as cp1252, cp932 or utf-16), "
        "or leave it out if it is a binary file."
    )
    number, size = 1, 1 << 16 if in_parts else MAX_CHARACTERS + 1
    with open_bytes(path) as stream, io.TextIOWrapper(stream, encoding) as text:
        try:
            starts_line = True
            while line := text.readline(size):
                if number <= 100 and "\0" in line:
                    raise UserError(f"{path}, line {number}: it has a NUL character, so {not_text}")
                if len(line) > MAX_CHARACTERS:
                    raise too_long(f"{path}, line {number}")
                # Files that were joined end to end have a byte-order mark at each seam.
                yield line.removeprefix("\ufeff") if starts_line else line
                starts_line = line[-1] == "\n"
                number += starts_line
        except UnicodeError as error:
            if isinstance(error, UnicodeDecodeError):  # the decoder works a block ahead of the lines
                number += error.object[: error.start].count(b"\n")
            raise UserError(f"{path}, line {number}: {not_text}") from error


def first_line(path: epath.Path, encoding: str) -> str:
    """The start of the first line that is not blank."""
    return next(filter(None, map(str.strip, read_lines(path, encoding, in_parts=True))), "")
