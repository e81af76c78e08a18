"""Whatever is over a limit of the manual is refused by name."""

import gzip
import io
import json

import pyarrow
import pyarrow.parquet
import pytest

from bert_jax.config.schema import DataConfig
from bert_jax.errors import UserError
from bert_jax.probes.folders import data_files
from bert_jax.tasks.data.load import Files, load_dataset, read_new
from bert_jax.text import sizes, streams, tokenizer
from bert_jax.text.sources import find_parts

HELD_IN_MEMORY = {
    "finetune": lambda path: load_dataset(Files("classify", str(path))),
    "predict": lambda path: read_new("classify", str(path), Files("classify")),
    "probe": lambda path: data_files(path.parent, (".csv", ".parquet")),
}


def parquet(**columns):
    pyarrow.parquet.write_table(pyarrow.table(columns), out := io.BytesIO(), compression="gzip")
    return out.getvalue()


@pytest.mark.parametrize("read", HELD_IN_MEMORY.values(), ids=HELD_IN_MEMORY)
def test_a_huge_file_is_refused_unread(tmp_path, monkeypatch, read):
    with open(path := tmp_path / "a.csv", "wb") as file:
        file.truncate(4_000_000_001)  # a hole, which takes no room
    monkeypatch.delattr(streams, "read_blocks")
    with pytest.raises(UserError, match="a.csv is over the limit of 4,000,000,000 bytes"):
        read(path)


PACKED = {
    "long.csv.gz": (gzip.compress(b"text,label\n" + b"a" * 50_000 + b",1\n"), "50,000 bytes, unpacked"),
    "tall.csv.gz": (gzip.compress(b"text,label\n" + b"\n" * 1000), "1,000 rows or lines"),
    "long.parquet": (parquet(text=["a" * 50_000], label=[1]), "50,000 bytes, unpacked"),
    "tall.parquet": (parquet(text=["a"] * 1001, label=[1] * 1001), "1,000 rows or lines"),
}


@pytest.mark.parametrize("read", HELD_IN_MEMORY.values(), ids=HELD_IN_MEMORY)
@pytest.mark.parametrize("name", PACKED)
def test_compression_hides_no_size(tmp_path, monkeypatch, read, name):
    monkeypatch.setattr(sizes, "MAX_BYTES", 50_000)
    monkeypatch.setattr(sizes, "MAX_ROWS", 1000)
    content, limit = PACKED[name]
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UserError, match=f"{name} is over the limit of {limit}"):
        read(tmp_path / name)


LONG = "word\n" * 20_001
CELLS = {
    "a.csv": ("classify", f'text,label\n"{LONG}",1\n'.encode(), "line 2"),
    "a.parquet": ("classify", parquet(text=["a", LONG], label=[0, 1]), "row 2"),
    "a.json": ("qa", json.dumps({"context": LONG, "qas": [{"id": "x", "question": "?"}]}).encode(), "question x"),
}


@pytest.mark.parametrize("name", CELLS)
def test_a_text_has_one_limit_in_every_format(tmp_path, monkeypatch, name):
    monkeypatch.setattr(streams, "MAX_CHARACTERS", 100_000)
    task, content, place = CELLS[name]
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UserError, match=f"{name}, {place}: .*over the limit of 100,000 characters"):
        load_dataset(Files(task, str(tmp_path / name)))


ENDLESS = {
    "header.csv": (lambda: "text" + ",x" * 500_000, "line 1: this header is over the limit of 1,000,000 characters"),
    "quote.csv": (lambda: 'id,text\n1,"' + ("a" * 9999 + "\n") * 1601, r"line 2: a quoted cell .*limit \(16000000\)"),
    "item.json": (lambda: '[\n{"text": "' + "a" * 40_000_000, "line 2: .*over the limit of 16,000,000 characters"),
}


@pytest.mark.parametrize("name", ENDLESS)
def test_a_corpus_is_never_gathered_without_end(tmp_path, name):
    content, message = ENDLESS[name]
    (tmp_path / name).write_text(content())
    (part,) = find_parts(DataConfig(source=str(tmp_path / name)))
    with pytest.raises(UserError, match=f"{name}, {message}"):
        list(part.read()[1])


def test_a_huge_tokenizer_is_refused(tmp_path):
    with open(tmp_path / "vocab.txt", "wb") as file:
        file.truncate(250_000_001)
    with pytest.raises(UserError, match="vocab.txt is over the limit of 250,000,000 bytes"):
        tokenizer.load_vocabulary(tmp_path)
