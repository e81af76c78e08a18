"""The token store: flat arrays on disk, with word, sentence and document boundaries."""

import contextlib
import hashlib
import itertools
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
RECORD = "store.json"  # written last
OFFSET = np.dtype("<i8")
MOSTLY_JAPANESE = 0.2  # a share of kana: Japanese prose has at least about twice that


@dataclass(frozen=True, eq=False)
class Split:
    tokens: np.ndarray  # each is `id << 1 | starts_word`
    sentences: np.ndarray  # token offsets, one more than there are sentences
    documents: np.ndarray  # token offsets too, a subset of `sentences`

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

    dtypes = dict(zip(ARRAYS, (token_dtype(vocabulary.size), OFFSET, OFFSET), strict=True))
    train, tune, report = (Split(*(view(f"{split}.{name}", dtypes[name]) for name in ARRAYS)) for split in SPLITS)
    facts = {name: record[name] for name in ("fingerprint", "synthetic", "skipped_empty", "kana_share")}
    counts = view("counts", OFFSET)
    return Store(path, vocabulary=vocabulary, train=train, tune=tune, report=report, counts=counts, **facts)


def write_store(
    path: epath.Path,
    batches: Iterable[list[tuple[str, list[bytes]]]],
    vocabulary: Vocabulary,
    facts: dict[str, Any],
) -> None:
    """Each batch lists documents: the name of a split, and the packed tokens of each sentence.

    `facts` holds the fields of a Store that only its source can tell.
    """
    dtype, skipped_empty = token_dtype(vocabulary.size), facts["skipped_empty"]
    names = [f"{split}.{name}" for split in SPLITS for name in ARRAYS]
    digests = {name: hashlib.sha256() for name in names}
    counts, written = np.zeros(vocabulary.size, OFFSET), dict.fromkeys(SPLITS, 0)
    with contextlib.ExitStack() as stack:
        files = {name: stack.enter_context(open(path / name, "wb")) for name in names}

        def append(split: str, *arrays: np.ndarray) -> None:
            for name, values in zip(ARRAYS, arrays, strict=True):
                files[f"{split}.{name}"].write(values.data)
                digests[f"{split}.{name}"].update(values.data)

        for split in SPLITS:
            append(split, np.zeros(0, dtype), np.zeros(1, OFFSET), np.zeros(1, OFFSET))
        for batch in batches:
            skipped_empty += sum(not sentences for _, sentences in batch)
            for split in SPLITS:
                documents = [sentences for name, sentences in batch if name == split and sentences]
                sentences = list(itertools.chain.from_iterable(documents))
                tokens = np.frombuffer(b"".join(sentences), dtype)
                ends = written[split] + _running_lengths(sentences) // dtype.itemsize
                append(split, tokens, ends, ends[_running_lengths(documents) - 1])
                written[split] += len(tokens)
                if split == "train":
                    counts += np.bincount(tokens >> 1, minlength=vocabulary.size)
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
        **facts,
        "skipped_empty": skipped_empty,
        "bytes": {file.name: os.path.getsize(file) for file in sorted(path.iterdir())},
    }
    write_record(path / RECORD, record)


def _running_lengths(items: list[Any]) -> np.ndarray:
    return np.fromiter(map(len, items), OFFSET, len(items)).cumsum()
