"""Reads LAMA's files, and a user's own cloze rows."""

import functools
import re
from collections.abc import Iterator
from typing import NamedTuple

from etils import epath

from bert_jax.errors import UserError
from bert_jax.files import PathLike, to_path
from bert_jax.probes.folders import bare_name, cell_text, data_files
from bert_jax.text.folders import plain_name
from bert_jax.text.tables import FORMATS, Column, read_table

TEXT = ("masked_sentence", "text", "sentence", "cloze")
OBJECT = ("obj_label", "object", "answer")
SETS = {"trex": "trex", "googlere": "google_re", "squad": "squad", "conceptnet": "conceptnet"}  # by folder
GOOGLE_RE = {  # LAMA has these in its code, and not among its files
    "place_of_birth_test": "[X] was born in [Y] .",
    "date_of_birth_test": "[X] (born [Y]).",
    "place_of_death_test": "[X] died in [Y] .",
}
BLANK = re.compile(r"\[mask\]|<mask>", re.IGNORECASE)
RENAME = "a header of that name"


class Fact(NamedTuple):
    before: str
    answer: str
    after: str


class Relation(NamedTuple):
    part: str  # the published set that it is from, if any
    name: str

    def __str__(self) -> str:
        return "/".join(filter(None, self))


def read_facts(
    data: PathLike, encoding: str, text_column: str = "", object_column: str = ""
) -> Iterator[tuple[Relation, Fact | str]]:
    """For a row that holds no fact, the reason takes its place."""
    columns = [
        Column.named(object_column, OBJECT, "--object_column"),
        Column.named(text_column, TEXT, "--text_column", optional=True),
        Column(("sub_label", "subject"), RENAME, optional=True),
        Column(("relation", "predicate_id"), RENAME, optional=True),
        Column(("template",), RENAME, optional=True),
        Column(("masked_sentences",), RENAME, optional=True),
    ]
    templates = functools.cache(lambda: GOOGLE_RE | _read_templates(to_path(data), encoding))
    for path in data_files(data, FORMATS, deep=True):
        if (file_name := bare_name(path)) == "relations" and path != to_path(data):
            continue
        part = next((name for start, name in SETS.items() if plain_name(path.parent).startswith(start)), "")
        for line, (*cells, sentences) in read_table(path, columns, encoding):
            answer, text, subject, name, template = texts = [cell_text(cell, path, line) for cell in cells]
            if not any(texts) and not sentences:
                continue
            if answer and not text and not template:
                template = templates().get(name or file_name, "")
            relation = Relation(part, name or (path.parent.name if part and file_name == "test" else file_name))
            if not answer:
                yield relation, "they have no object"
            elif text or (sentences and not template):
                parts = [text] if text else sentences if isinstance(sentences, list) else [sentences]
                yield relation, _from_cloze(" ".join(cell_text(each, path, line) for each in parts), answer)
            elif template:
                yield relation, _from_template(template, subject, answer, f"{path}, line {line}")
            elif cells[1] is not None:
                yield relation, "they have no text"
            else:
                raise UserError(
                    f"{path}, line {line}: this row has no text with a [MASK], and {relation.name} has no template. "
                    "Name the text's column with --text_column, or put LAMA's relations.jsonl beside the file."
                )


def _from_cloze(text: str, answer: str) -> Fact | str:
    parts = BLANK.split(text)
    return Fact(parts[0], answer, parts[1]) if len(parts) == 2 else "their text has no [MASK], or several"


def _from_template(template: str, subject: str, answer: str, place: str) -> Fact | str:
    template = template.replace("[x]", "[X]").replace("[y]", "[Y]")
    if len(parts := template.split("[Y]")) != 2:
        raise UserError(f"{place}: the template {template[:60]!r} needs one [Y], for the object. [X] is the subject.")
    if "[X]" in template and not subject:
        return "they have no subject (sub_label)"
    return Fact(parts[0].replace("[X]", subject), answer, parts[1].replace("[X]", subject))


def _read_templates(data: epath.Path, encoding: str) -> dict[str, str]:
    """From the nearest `relations` table, so that `data` may be a download, a set in it or one relation's file."""
    folder = data if data.is_dir() else data.parent
    columns = [Column(("relation",), RENAME), Column(("template",), RENAME)]
    for place in (folder, folder / "data", folder.parent):
        for path in sorted(place.glob("relations.*")):
            if path.suffixes[0].lower() in FORMATS:
                rows = read_table(path, columns, encoding)
                return {cell_text(name, path, line): cell_text(text, path, line) for line, (name, text) in rows}
    return {}
