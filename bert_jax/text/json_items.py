"""The items of a JSON Lines file or of one JSON array, each with the line that it starts on."""

import json
import re
from collections.abc import Iterator
from typing import Any

from etils import epath

from bert_jax.errors import UserError
from bert_jax.text import streams

BETWEEN_ITEMS = re.compile(r"[\s,]*")
MAX_WHOLE_CHARACTERS = 1_000_000_000  # SQuAD 2.0 has 42 million


def read_items(path: epath.Path, encoding: str) -> Iterator[tuple[int, Any]]:
    is_array = streams.first_line(path, encoding).startswith("[")
    return (_array_items if is_array else _line_items)(path, encoding)


def read_nested(path: epath.Path, encoding: str) -> Iterator[tuple[int, Any]]:
    """Like `read_items`, but an object may have any length and any number of lines. It holds the file in memory."""
    if streams.first_line(path, encoding).startswith("["):
        yield from _array_items(path, encoding)
        return
    text = _take(streams.read_lines(path, encoding, in_parts=True), MAX_WHOLE_CHARACTERS + 1)
    if len(text) > MAX_WHOLE_CHARACTERS:
        raise UserError(f"{path} is over the limit of {MAX_WHOLE_CHARACTERS:,} characters. Save it as Parquet.")
    decoder, at, end, line = json.JSONDecoder(strict=False), 0, 0, 1
    while (start := BETWEEN_ITEMS.match(text, end).end()) < len(text):  # type: ignore[union-attr]
        line, at = line + text.count("\n", at, start), start
        try:
            item, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            raise _not_json(path, getattr(error, "lineno", line), error) from error
        yield line, item


def _not_json(path: epath.Path, line: int, reason: object) -> UserError:
    return UserError(
        f"{path}, line {line}: this is not valid JSON ({getattr(reason, 'msg', reason)}). "
        "Mend or remove it: the file must hold one object a line, or one array of objects."
    )


def _line_items(path: epath.Path, encoding: str) -> Iterator[tuple[int, Any]]:
    for number, line in enumerate(streams.read_lines(path, encoding), 1):
        if line.strip():
            try:
                yield number, json.loads(line, strict=False)
            except (ValueError, RecursionError) as error:
                raise _not_json(path, number, error) from error


def _array_items(path: epath.Path, encoding: str) -> Iterator[tuple[int, Any]]:
    """Decodes one item at a time, so that an array of any length fits in memory."""
    parts, decoder = streams.read_lines(path, encoding, in_parts=True), json.JSONDecoder(strict=False)
    text, at, line, inside = "", 0, 1, False
    while True:
        start = BETWEEN_ITEMS.match(text, at).end()  # type: ignore[union-attr]
        line, at = line + text.count("\n", at, start), start
        if text.startswith("]" if inside else "[", at):
            at, inside = at + 1, not inside
            continue
        try:
            item, end = decoder.raw_decode(text, at)
        except (ValueError, RecursionError) as error:
            rest = text[at:]
            more = _take(parts, max(len(rest), 1 << 16))
            if not more and not rest and not inside:
                return
            is_cut = getattr(error, "pos", 0) > len(text) - 16 or "Unterminated" in str(error)
            if not more or not is_cut:
                raise _not_json(path, line + text.count("\n", at, getattr(error, "pos", at)), error) from error
            if len(rest) > streams.MAX_CHARACTERS:
                raise streams.too_long(path, line) from error
            text, at = rest + more, 0
        else:
            if not inside:
                raise _not_json(path, line, "something follows the array")
            yield line, item
            line, at = line + text.count("\n", at, end), end


def _take(parts: Iterator[str], characters: int) -> str:
    taken = []
    while characters > 0 and (part := next(parts, None)) is not None:
        taken.append(part)
        characters -= len(part)
    return "".join(taken)
