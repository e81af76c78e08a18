"""Encoded documents on their way to a store. A share's file lists chunks, each after its length, and ends with a 0."""

import io
import itertools
import zipfile
from collections.abc import Iterator
from typing import Any

import numpy as np
from etils import epath

from bert_jax.errors import UserError
from bert_jax.text.encoding import Encoder
from bert_jax.text.held_out import HeldOut, hash_document
from bert_jax.text.japanese import count_kana
from bert_jax.text.reading import Batch
from bert_jax.text.store import OFFSET, SPLITS, Chunk

END = bytes(4)


def encode_chunk(encoder: Encoder, held_out: HeldOut, batch: Batch) -> tuple[int, bytes]:
    """The batch's share, and what to add to that share's file."""
    names = [held_out.split_of(hash_document(text)) for text in batch.documents]
    encoded = list(zip(names, encoder.encode(batch.documents), strict=True))
    arrays: dict[str, Any] = {
        "characters": sum(map(len, batch.documents)),
        "kana": count_kana("".join(batch.documents)),
        "empty": batch.empty + sum(not sentences for _, sentences in encoded),
    }
    for split in SPLITS:
        documents = [sentences for name, sentences in encoded if name == split and sentences]
        sentences = list(itertools.chain.from_iterable(documents))
        arrays[f"{split}.tokens"] = np.frombuffer(b"".join(sentences), encoder.dtype)
        arrays[f"{split}.sentences"] = _running_lengths(sentences) // encoder.dtype.itemsize
        arrays[f"{split}.first_sentences"] = _running_lengths(documents)
    np.savez(content := io.BytesIO(), **arrays)  # a zip file, so each array has a checksum
    return batch.share, len(content.getvalue()).to_bytes(len(END), "little") + content.getvalue()


def read_chunks(path: epath.Path) -> Iterator[Chunk]:
    try:
        with path.open("rb") as file:
            while (length := file.read(len(END))) != END:
                yield dict(np.load(io.BytesIO(file.read(int.from_bytes(length, "little")))))
    except (EOFError, ValueError, zipfile.BadZipFile) as error:
        raise UserError(f"{path} is damaged. Delete it, and it will be built again.") from error


def _running_lengths(items: list[Any]) -> np.ndarray:
    return np.fromiter(map(len, items), OFFSET, len(items)).cumsum()
