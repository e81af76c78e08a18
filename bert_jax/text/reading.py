"""Shares of a corpus as batches of cleaned documents."""

import array
import collections
import math
import pickle
import re
from collections.abc import Iterable, Iterator
from typing import IO, NamedTuple

from bert_jax.console import progress, say
from bert_jax.text.held_out import hash_document
from bert_jax.text.shares import Share
from bert_jax.text.streams import whole_characters

BATCH_CHARACTERS = 500_000
WIKI40B_START = re.compile(r"\s*_START_ARTICLE_")
WIKI40B_MARKUP = re.compile("_START_ARTICLE_|_START_SECTION_|_START_PARAGRAPH_|_NEWLINE_")


class Batch(NamedTuple):
    share: int
    documents: list[str]
    empty: int  # records that held no text


class Spool:
    """Batches in a nameless file, so that their source is unpacked and parsed only once."""

    def __init__(self, file: IO[bytes], batches: Iterable[Batch]) -> None:
        self.file = file
        self.hashes = array.array("Q")
        self.shares: list[int] = []  # of each batch
        self.characters = 0
        for batch in batches:
            pickle.dump(batch, file)
            self.hashes.extend(map(hash_document, batch.documents))
            self.shares.append(batch.share)
            self.characters += sum(map(len, batch.documents))

    def read(self, description: str) -> Iterator[Batch]:
        self.file.seek(0)
        with progress(description, total=self.characters, unit=" characters", unit_scale=True) as bar:
            for _ in self.shares:
                batch = pickle.load(self.file)
                yield batch
                bar.update(sum(map(len, batch.documents)))


def clean_document(text: str) -> str:
    """One paragraph a line, without blank lines or margins: the same whichever format held it."""
    text = whole_characters(text)
    if WIKI40B_START.match(text):
        text = WIKI40B_MARKUP.sub("\n", text)
    return "\n".join(filter(None, map(str.strip, text.replace("\r", "\n").split("\n"))))


def read_shares(shares: dict[int, Share], description: str, characters: float = math.inf) -> Iterator[Batch]:
    """At least one batch for each share, and none once it has given that many `characters`.

    Ends by saying how each kind of file was understood, so that a stray README or a wrong guess shows.
    """
    names: dict[str, list[str]] = collections.defaultdict(list)
    with progress(description, unit=" documents", unit_scale=True) as bar:
        for place, (number, share) in enumerate(shares.items(), 1):
            bar.set_postfix_str(f"share {place} of {len(shares)}", refresh=False)
            documents: list[str] = []
            empty = read = batched = 0
            for text in _read_share(share, names):
                if text:
                    documents.append(text)
                empty, read = empty + (not text), read + len(text)
                bar.update()
                if read >= characters:
                    break
                if read - batched > BATCH_CHARACTERS:
                    yield Batch(number, documents, empty)
                    documents, empty, batched = [], 0, read
            yield Batch(number, documents, empty)
    for layout, (first, *others) in names.items():
        say(f"Read {first}{f' and {len(others):,} more' if others else ''} as {layout}.")


def _read_share(share: Share, names: dict[str, list[str]]) -> Iterator[str]:
    """Adds each file that was read to its end to the `names` of its layout."""
    for part in share:
        layout, documents = part.read()
        has_text = False
        for text in map(clean_document, documents):
            has_text = has_text or bool(text)
            yield text
        names[layout if has_text else "empty"].append(part.name)
