"""The token store: flat arrays on disk, with word, sentence and document boundaries."""

import contextlib
import functools
import hashlib
import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from etils import epath

from bert_jax.errors import UserError
from bert_jax.files import read_record, write_record
from bert_jax.text.tokenizer import load_vocabulary
from bert_jax.text.vocabulary import Vocabulary

SPLITS = ("train", "tune", "report")
ARRAYS = ("tokens", "sentences", "documents")
INDEX = "first_sentences"  # follows from the arrays, but only by reading all of `sentences`
RECORD = "store.json"  # written last
OFFSET = np.dtype("<i8")
MOSTLY_JAPANESE = 0.2  # a share of kana: Japanese prose has at least about twice that

# Some documents: for each split, the tokens, where each sentence ends among them, and where each document ends among
# the sentences; and the counts `characters`, `kana` and `empty`.
Chunk = dict[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class Split:
    tokens: np.ndarray  # each is `id << 1 | starts_word`
    sentences: np.ndarray  # token offsets, one more than there are sentences
    documents: np.ndarray  # token offsets too, a subset of `sentences`

    @functools.cached_property
    def first_sentences(self) -> np.ndarray:
        """Where each of `documents` is in `sentences`."""
        return self.sentences.searchsorted(self.documents)

    def sizes(self) -> dict[str, int]:
        return {"documents": len(self.documents) - 1, "sentences": len(self.sentences) - 1, "tokens": len(self.tokens)}


@dataclass(frozen=True, eq=False)
class Store:
    path: epath.Path
    fingerprint: str  # of tokens, boundaries and vocabulary, whatever files they came from
    synthetic: bool
    vocabulary: Vocabulary
    train: Split
    tune: Split
    report: Split
    counts: np.ndarray = field(repr=False)  # occurrences of each id in `train`
    skipped_empty: int = 0
    kana_share: float = 0.0  # of the text's characters

    @property
    def lacks_words(self) -> bool:
        """Whether the text is mostly Japanese but was not cut by MeCab, so that its word starts mark no real words."""
        return self.kana_share > MOSTLY_JAPANESE and not self.vocabulary.mecab

    @property
    def has_exam(self) -> bool:
        return len(self.tune.tokens) > 0 and len(self.report.tokens) > 0

    @property
    def unknown_rate(self) -> float:
        """The share of training tokens that are [UNK]."""
        return 0.0 if self.vocabulary.unk is None else float(self.counts[self.vocabulary.unk] / self.counts.sum())

    def summary(self) -> dict[str, Any]:
        return {
            "path": str(self.path),
            "fingerprint": self.fingerprint,
            "synthetic": self.synthetic,
            "vocab_size": self.vocabulary.size,
            "unknown_rate": self.unknown_rate,
            **{name: getattr(self, name).sizes() for name in SPLITS},
            "skipped_empty": self.skipped_empty,
        }


def token_dtype(vocab_size: int) -> np.dtype:
    return np.dtype("<u2" if vocab_size <= 1 << 15 else "<u4")


def open_store(path: epath.Path) -> Store:
    record = read_record(path / RECORD)
    for name, size in record["bytes"].items():
        if not (path / name).exists() or os.path.getsize(path / name) != size:
            raise UserError(f"{path / name} is missing or damaged. Delete {path}, and it will be built again.")
    vocabulary = load_vocabulary(path)

    def view(name: str, dtype: np.dtype) -> np.ndarray:
        # A plain view: np.memmap's own indexing is slow. An empty file cannot be mapped.
        return (
            np.asarray(np.memmap(os.fspath(path / name), dtype, "r")) if record["bytes"][name] else np.zeros(0, dtype)
        )

    def open_split(name: str) -> Split:
        tokens = view(f"{name}.tokens", token_dtype(vocabulary.size))
        split = Split(tokens, view(f"{name}.sentences", OFFSET), view(f"{name}.documents", OFFSET))
        vars(split)[INDEX] = view(f"{name}.{INDEX}", OFFSET)  # fills the cached property
        return split

    train, tune, report = map(open_split, SPLITS)
    facts = {name: record[name] for name in ("fingerprint", "synthetic", "skipped_empty", "kana_share")}
    counts = view("counts", OFFSET)
    return Store(path, vocabulary=vocabulary, train=train, tune=tune, report=report, counts=counts, **facts)


def write_store(path: epath.Path, chunks: Iterable[Chunk], vocabulary: Vocabulary, synthetic: bool) -> None:
    """The bytes depend on the documents and their order, and not on how they were cut into chunks."""
    digests = {f"{split}.{name}": hashlib.sha256() for split in SPLITS for name in ARRAYS}
    counts, totals = np.zeros(vocabulary.size, OFFSET), dict.fromkeys(("characters", "kana", "empty"), 0)
    written, sentences = dict.fromkeys(SPLITS, 0), dict.fromkeys(SPLITS, 0)
    with contextlib.ExitStack() as stack:
        names = [*digests, *(f"{split}.{INDEX}" for split in SPLITS)]
        files = {name: stack.enter_context(open(path / name, "wb")) for name in names}

        def append(split: str, index: np.ndarray, *arrays: np.ndarray) -> None:
            files[f"{split}.{INDEX}"].write(index.data)
            for name, values in zip(ARRAYS, arrays, strict=True):
                files[f"{split}.{name}"].write(values.data)
                digests[f"{split}.{name}"].update(values.data)

        zero = np.zeros(1, OFFSET)
        for split in SPLITS:
            append(split, zero, zero[:0], zero, zero)
        for chunk in chunks:
            totals = {name: total + int(chunk[name]) for name, total in totals.items()}
            counts += np.bincount(chunk["train.tokens"] >> 1, minlength=vocabulary.size)
            for split in SPLITS:
                tokens, index = chunk[f"{split}.tokens"], chunk[f"{split}.{INDEX}"]
                ends = written[split] + chunk[f"{split}.sentences"]
                append(split, sentences[split] + index, tokens, ends, ends[index - 1])
                written[split] += len(tokens)
                sentences[split] += len(ends)
        for file in files.values():  # so that a power cut cannot leave the record without its arrays
            file.flush()
            os.fsync(file.fileno())
    if not written["train"]:
        raise UserError("data.source: the tokenizer finds no tokens in this text. Name a source with words in it.")
    (path / "counts").write_bytes(counts.tobytes())
    vocabulary.save(path)
    content = vocabulary.fingerprint + "".join(digest.hexdigest() for digest in digests.values())
    record = {
        "fingerprint": hashlib.sha256(content.encode()).hexdigest(),
        "synthetic": synthetic,
        "skipped_empty": totals["empty"],
        "kana_share": totals["kana"] / totals["characters"],
        "bytes": {file.name: os.path.getsize(file) for file in sorted(path.iterdir())},
    }
    write_record(path / RECORD, record)
