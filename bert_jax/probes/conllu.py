"""Reads dependency trees from CoNLL-U."""

import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

from etils import epath

from bert_jax.errors import UserError
from bert_jax.text.streams import read_lines

SUFFIXES = (".conllu", ".conll", ".conllx")
NOT_A_WORD = re.compile(r"\d+[-.]\d+")  # a multiword token, whose words follow it, or an empty node


class Sentence(NamedTuple):
    words: tuple[str, ...]
    heads: tuple[int, ...]  # places in `words`; the root has -1
    is_punctuation: tuple[bool, ...]


def read_conllu(path: epath.Path, encoding: str) -> Iterator[Sentence]:
    rows: list[list[str]] = []
    first = 0
    for number, line in enumerate(itertools.chain(read_lines(path, encoding), [""]), 1):
        if line.lstrip().startswith("#"):
            continue
        cells = [cell.strip() for cell in line.split("\t")] if "\t" in line else line.split()
        if rows and (not any(cells) or cells[0] == "1"):  # files that were joined may lack the blank line
            yield _sentence(rows, f"{path}, line {first}")
            rows = []
        if not any(cells) or NOT_A_WORD.fullmatch(cells[0]):
            continue
        if len(cells) < 8 or ("\t" not in line and len(cells) > 10):
            raise UserError(f"{path}, line {number}: CoNLL-U has 10 columns, split by tabs, and this has {len(cells)}.")
        if cells[0] != str(len(rows) + 1):
            raise UserError(
                f"{path}, line {number}: word {len(rows) + 1} should come here, not {cells[0][:20]!r}. "
                "Number each sentence's words from 1, and begin comments with #."
            )
        if not re.fullmatch(r"[0-9]{1,9}", cells[6]):
            raise UserError(
                f"{path}, line {number}: the head (column 7) is {cells[6][:20]!r}. "
                "Give the number of a word, or 0 for the root."
            )
        first = first if rows else number
        rows.append(cells)


def _sentence(rows: list[list[str]], place: str) -> Sentence:
    heads = [int(cells[6]) - 1 for cells in rows]
    children: dict[int, list[int]] = {}
    for word, head in enumerate(heads):
        children.setdefault(head, []).append(word)
    reached = children.get(-1, [])[:1]
    for word in reached:
        reached += children.get(word, [])
    if len(reached) < len(rows):
        raise UserError(
            f"{place}: this sentence is not a tree. Mend its heads (column 7): exactly one must be 0, and every "
            "other word must lead to that one."
        )
    is_punctuation = (cells[3].upper() == "PUNCT" or cells[7].lower() == "punct" for cells in rows)
    return Sentence(tuple(cells[1] for cells in rows), tuple(heads), tuple(is_punctuation))
