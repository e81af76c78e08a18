import dataclasses
import json
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from support import bert_jax_command, random_documents, resolved, run_json
from support import numbered_store as store_in_memory

from bert_jax.batches import ranges
from bert_jax.batches.batcher import Batcher, originals
from bert_jax.batches.formats import make_format
from bert_jax.config.schema import DataConfig
from bert_jax.errors import UserError
from bert_jax.text import build, plan, reading, shares, workers
from bert_jax.text.prepare import prepare_store
from bert_jax.text.store import SPLITS, open_store
from bert_jax.text.vocabulary import BERT_SPECIALS

ENGLISH = "Tale {0} begins by the river. It ends at {1}."
JAPANESE = "物語{0}は川のそばで始まる。そして{1}で終わる。"
FORMATS = ("random_pairs", "swapped_pairs", "sentence_pairs", "full_sentences", "doc_sentences", "single_segments")


def write_files(folder, texts, files=7):
    (folder / "text").mkdir()
    for number, some in enumerate(np.array_split(np.array(texts, object), files)):
        (folder / f"text/{number:02}.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in some))
    return DataConfig(source=str(folder / "text"))


def tales(pattern=ENGLISH, count=140):
    """With copies and empty records in several files."""
    return [pattern.format(index % 120, index % 120 * 7) * (index % 50 > 0) for index in range(count)]


def contents(store):
    return {file.name: file.read_bytes() for file in store.path.iterdir()}


@pytest.fixture(autouse=True)
def a_share_for_each_file(monkeypatch):
    monkeypatch.setattr(shares, "LEAST_BYTES", 1)
    monkeypatch.setattr(workers.loky, "cpu_count", lambda: 1)


@pytest.fixture
def large(monkeypatch):
    """Any corpus counts as too large to be its own sample."""
    for name, value in {"WHOLE_BYTES": 0, "SAMPLE_SHARES": 3, "SAMPLE_CHARACTERS": 1500}.items():
        monkeypatch.setattr(plan, name, value)


@pytest.mark.parametrize("is_large", [False, True])
@pytest.mark.parametrize("kind", ["english", "japanese", "published"])
def test_any_division_in_any_order_gives_the_store_of_one_worker(tmp_path, request, monkeypatch, kind, is_large):
    if is_large:
        request.getfixturevalue("large")
    (tmp_path / "vocab.txt").write_text("\n".join([*BERT_SPECIALS, "tale", "the", "river", ".", "1", "##1", "##2"]))
    settings = {"english": {}, "japanese": {"language": "ja"}, "published": {"tokenizer": str(tmp_path)}}[kind]
    data = dataclasses.replace(write_files(tmp_path, tales(JAPANESE if kind == "japanese" else ENGLISH)), **settings)
    alone = prepare_store(data, tmp_path / "alone")
    assert alone.has_exam
    assert (sum(getattr(alone, split).sizes()["documents"] for split in SPLITS), alone.skipped_empty) == (137, 3)

    monkeypatch.setattr(reading, "BATCH_CHARACTERS", 200)
    assert prepare_store(data, tmp_path / "cache", (2, 3)) == {"shares": 7, "built": 2, "missing": 5}
    (saved,) = (tmp_path / "cache").glob("shares/*/plan.json")
    saved.rename(tmp_path / "plan.json")  # as if the next worker had started at the same time
    assert prepare_store(data, tmp_path / "cache", (0, 3)) == {"shares": 7, "built": 3, "missing": 2}
    monkeypatch.delattr(build, "save_plan")  # later workers use the one that is there
    assert prepare_store(data, tmp_path / "cache", (1, 5)) == {"shares": 7, "built": 1, "missing": 1}
    assert contents(prepare_store(data, tmp_path / "cache")) == contents(alone)
    assert prepare_store(data, tmp_path / "cache", (1, 3)) == {"shares": 7, "built": 0, "missing": 0}
    assert not list((tmp_path / "cache/shares").iterdir())


def test_an_ordinary_corpus_gives_one_store_in_one_file_or_many(tmp_path):
    (tmp_path / "one").mkdir()
    one, many = write_files(tmp_path / "one", tales(), files=1), write_files(tmp_path, tales())
    assert contents(prepare_store(one, tmp_path / "cache")) == contents(prepare_store(many, tmp_path / "cache"))


def test_a_large_corpus_is_learned_from_a_sample_without_held_out_text(tmp_path, large, monkeypatch):
    monkeypatch.setattr(plan, "SAMPLE_CHARACTERS", 300)
    data = write_files(tmp_path, [chr(0x4E00 + index) for index in range(1400)] * 2, files=14)
    store = prepare_store(dataclasses.replace(data, held_out=0.2), tmp_path / "cache")
    learned = {ord(token) - 0x4E00 for token in store.vocabulary.tokens if len(token) == 1}
    assert {index // 100 for index in learned} == {0, 12}
    assert set(store.tune.tokens >> 1) == set(store.report.tokens >> 1) == {store.vocabulary.unk}
    assert 0.1 < (len(store.tune.tokens) + len(store.report.tokens)) / 2800 < 0.3
    assert len(prepare_store(dataclasses.replace(data, held_out=0), tmp_path / "cache").train.tokens) == 2800


def test_a_worker_that_is_overtaken_ends_well_and_leaves_nothing(tmp_path, monkeypatch):
    data, encode = write_files(tmp_path, tales()), build.encode_chunk
    monkeypatch.setattr(reading, "BATCH_CHARACTERS", 200)
    calls = []

    def slow(*arguments):
        calls.append(None)
        if len(calls) == 2:  # in the middle of a share
            prepare_store(data, tmp_path / "cache")
        return encode(*arguments)

    monkeypatch.setattr(build, "encode_chunk", slow)
    assert prepare_store(data, tmp_path / "cache", (0, 2))["missing"] == 0
    assert not list((tmp_path / "cache/shares").iterdir())
    assert contents(prepare_store(data, tmp_path / "cache")) == contents(prepare_store(data, tmp_path / "alone"))


def test_a_killed_workers_draft_is_no_share(tmp_path):
    data = write_files(tmp_path, tales())
    script = f"""
import os
from bert_jax.config.schema import DataConfig
from bert_jax.text import prepare, shares
shares.LEAST_BYTES, synced = 1, []
os.fsync = lambda file: synced.append(file) if not synced else (os.ftruncate(file, 100), os._exit(9))
prepare.prepare_store(DataConfig(source={data.source!r}), {str(tmp_path / "cache")!r}, (0, 2))
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 9
    assert len(list((tmp_path / "cache").glob("shares/*/.*.draft"))) == 1
    assert prepare_store(data, tmp_path / "cache", (0, 2)) == {"shares": 7, "built": 3, "missing": 3}
    assert contents(prepare_store(data, tmp_path / "cache")) == contents(prepare_store(data, tmp_path / "alone"))


def test_a_damaged_share_is_refused(tmp_path):
    data = write_files(tmp_path, tales())
    prepare_store(data, tmp_path / "cache", (0, 1))
    (share,) = (tmp_path / "cache").glob("shares/*/3")
    whole = share.read_bytes()
    at = whole.index(b"\n", whole.index(b"train.tokens") + 40) + 1  # the first token
    for damaged in (b"", whole[:-4], whole[:500], whole[:at] + b"\xff" + whole[at + 1 :]):
        share.write_bytes(damaged)
        with pytest.raises(UserError, match="/3 is damaged. Delete it"):
            prepare_store(data, tmp_path / "cache")
    share.unlink()
    assert prepare_store(data, tmp_path / "cache").has_exam


@pytest.mark.parametrize("shard", [(2, 2), (-1, 2), (0, 0), (0.5, 2), ()])
def test_a_shard_that_does_not_exist_is_refused(shard):
    with pytest.raises(UserError, match="must be i/n"):
        prepare_store(DataConfig(source="builtin:stories"), None, shard)


@pytest.mark.slow
def test_commands_at_the_same_time_share_the_work(tmp_path):
    data = write_files(tmp_path, [ENGLISH.format(index, index * 7) * 20 for index in range(1000)], files=3)
    flags = ["prepare", "--config=toy", f"--config.data.source={data.source}", f"--cache_dir={tmp_path}/cache"]
    commands = [bert_jax_command(*flags, f"--shard={index}/2", "--json") for index in range(2)]
    started = [subprocess.Popen(command, stdout=subprocess.PIPE) for command in commands]
    assert [json.loads(worker.communicate()[0])["built"] for worker in started] == [2, 1]
    joined, alone = run_json(*flags), run_json(*flags[:-1], f"--cache_dir={tmp_path}/alone")
    assert joined | {"path": ""} == alone | {"path": ""}


@pytest.mark.parametrize("name", FORMATS)
def test_rows_are_the_same_with_few_marks(name, monkeypatch):
    split = store_in_memory(random_documents(0, 101, 4, 12)).train
    dense = make_format(name, split, 32)
    monkeypatch.setattr(ranges, "MOST_MARKS", 15)
    monkeypatch.setattr(ranges, "DOCUMENTS_AT_ONCE", 20)
    sparse = make_format(name, split, 32)
    assert (sparse.rows, sparse.skipped_tokens, len(sparse.ranges.marks)) == (dense.rows, dense.skipped_tokens, 16)
    arguments = np.arange(dense.rows), np.arange(dense.rows, dtype=np.uint64), np.full(dense.rows, 32)
    assert all(map(np.array_equal, sparse.pieces(*arguments), dense.pieces(*arguments)))


@pytest.fixture(scope="module")
def huge(tmp_path_factory):
    """Ten billion tokens, in a sparse file: only the last document's are not [PAD]."""
    folder = tmp_path_factory.mktemp("huge")
    (folder / "vocab.txt").write_text("\n".join([*BERT_SPECIALS, *map(str, range(1000))]))
    folder = prepare_store(dataclasses.replace(write_files(folder, tales()), tokenizer=str(folder)), folder).path
    sentences, record = np.arange(400_001) * 25_000, json.loads((folder / "store.json").read_text())
    arrays = {"sentences": sentences, "documents": sentences[::4], "first_sentences": np.arange(100_001) * 4}
    for name, values in arrays.items():
        record["bytes"][f"train.{name}"] = (folder / f"train.{name}").write_bytes(values.astype("<i8").tobytes())
    record["bytes"]["train.tokens"] = 2 * 10**10
    (folder / "store.json").write_text(json.dumps(record))
    with open(folder / "train.tokens", "wb") as file:
        file.seek(2 * (10**10 - 100_000))
        file.write(((5 + np.arange(100_000) % 1000) << 1 | 1).astype("<u2").tobytes())
    return open_store(folder)


@pytest.mark.parametrize("name", FORMATS[:-1])
def test_rows_come_from_all_of_ten_billion_tokens_in_little_memory(huge, name, monkeypatch):
    monkeypatch.setattr(ranges, "MOST_MARKS", 2000)
    monkeypatch.setattr(ranges, "DOCUMENTS_AT_ONCE", 2000)
    config = resolved(data__format=name, data__length=16, objective__sentence="none", data__short_rows=0)
    Batcher(huge, huge.train, config).training_batch(0)  # imports
    tracemalloc.start()
    batcher = Batcher(huge, huge.train, config)
    batcher.training_batch(10**9, slice(8))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100_000 * 4, "less than half an integer for each document"

    rows = np.linspace(0, batcher.format.rows - 1, 101).astype(np.int64)
    pieces = batcher.format.pieces(rows, rows.astype(np.uint64), np.full(101, 16))
    assert np.allclose(pieces.starts_BxP[:, 0], np.linspace(0, 1e10, 101), rtol=0, atol=200_000)
    monkeypatch.setattr("bert_jax.batches.batcher.permute", lambda turns, *_: turns)
    last = originals(batcher.batch_at(rows[-1:], 0.15))[0]
    assert last[1] >= 5 and last[2] == 5 + (last[1] - 4) % 1000
