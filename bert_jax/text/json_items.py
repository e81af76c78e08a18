"""The items of a JSON file (an array, or objects one after another), each with the line that it starts on."""

import json
import re
from collections.abc import Iterator
from typing import Any

from etils import epath

from bert_jax.errors import UserError
from bert_jax.text import streams

BETWEEN_ITEMS = re.compile(r"[\s,]*")


def read_items(path: epath.Path, encoding: str, whole: bool = False) -> Iterator[tuple[int, Any]]:
    """With `whole`, the file is held in memory, and an item may be of any length."""
    first = streams.first_line(path, encoding)
    if whole or first.startswith("[") or first == "{":
        return _spread_items(path, encoding, whole)
    return _line_items(path, encoding)


def _not_json(path: epath.Path, line: int, error: Exception) -> UserError:
    return UserError(
        f"{path}, line {line}: this is not valid JSON ({getattr(error, 'msg', error)}). "
        "Mend or remove it: the file must hold one object a line, or one array of objects."
    )


def _line_items(path: epath.Path, encoding: str) -> Iterator[tuple[int, Any]]:
    for number, line in enumerate(streams.read_lines(path, encoding), 1):
        if line.strip():
            try:
                yield number, json.loads(line, strict=False)
            except (ValueError, RecursionError) as error:
                raise _not_json(path, number, error) from error


def _spread_items(path: epath.Path, encoding: str, whole: bool) -> Iterator[tuple[int, Any]]:
    """Items that pay no heed to lines. One is decoded at a time, so that an array of any length fits in memory."""
    parts, decoder = streams.read_lines(path, encoding, in_parts=True), json.JSONDecoder(strict=False)
    text, at, line, inside = "".join(parts) if whole else "", 0, 1, False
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
                raise streams.too_long(f"{path}, line {line}") from error
            text, at = rest + more, 0
        else:
            yield line, item
            line, at = line + text.count("\n", at, end), end


def _take(parts: Iterator[str], characters: int) -> str:
    taken = []
    while characters > 0 and (part := next(parts, None)) is not None:
        taken.append(part)
        characters -= len(part)
    return "".join(taken)
