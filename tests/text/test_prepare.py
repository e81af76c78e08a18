import errno
import gzip
import hashlib
import itertools
import json
import os
import random
import shutil
import struct
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

from bert_jax.config.schema import DataConfig
from bert_jax.errors import UserError
from bert_jax.text import build, encoding, prepare, reading, shares, wordpiece, workers
from bert_jax.text.held_out import choose_held_out, hash_document
from bert_jax.text.stories import generate_stories
from bert_jax.text.tfds import _import_tfds
from bert_jax.text.vocabulary import BERT_SPECIALS


def documents(count):
    return [f"Story {index} begins. It goes on\nand it ends at {index * 7}." for index in range(count)]


def write_corpus(path, texts):
    path.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    return path


def write_listing(folder, entries):
    folder.mkdir(exist_ok=True)
    (folder / "vocab.txt").write_text("\n".join([*BERT_SPECIALS, *entries]))
    return str(folder)


def decode(store, split):
    """Each document, as its sentences."""
    words = [
        " " * (entry & 1) + store.vocabulary.tokens[entry >> 1].removeprefix("##") for entry in split.tokens.tolist()
    ]
    sentences = {start: "".join(words[start:end]) for start, end in itertools.pairwise(split.sentences.tolist())}
    bounds = itertools.pairwise(split.documents)
    return [tuple(text for at, text in sentences.items() if start <= at < end) for start, end in bounds]


@pytest.fixture
def stores(tmp_path):
    return tmp_path / "cache/stores"


@pytest.fixture
def corpus(tmp_path):
    return write_corpus(tmp_path / "corpus.jsonl", documents(60))


@pytest.fixture
def run(stores):
    return lambda source, **settings: prepare.prepare_store(DataConfig(source=str(source), **settings), stores.parent)


def script(source, stores, before=""):
    call = f"prepare.prepare_store(DataConfig(source={str(source)!r}), {str(stores.parent)!r})"
    imports = "import os, sys; from bert_jax.config.schema import DataConfig; from bert_jax.text import prepare, store"
    loaded = "*{'jax', 'pyarrow', 'tensorflow_datasets', 'transformers'} & set(sys.modules)"
    return [sys.executable, "-c", f"{imports}\n{before}\nprint({call}.fingerprint, {loaded})"]


def test_the_store_holds_every_word_sentence_and_document(tmp_path, run, monkeypatch):
    monkeypatch.setattr(reading, "BATCH_CHARACTERS", 300)
    texts = documents(100)
    source = write_corpus(tmp_path / "a.jsonl", [*texts[:50], "", " ", *texts[50:], *texts])
    store = run(source, vocab_size=64, held_out=0.2)
    train, tune, report = (decode(store, split) for split in (store.train, store.tune, store.report))
    expected = [(f" story {index} begins .", " it goes on", f" and it ends at {index * 7} .") for index in range(100)]
    assert train == [text for text in expected * 2 if text not in tune + report]
    assert sorted(train + tune + report) == sorted(expected * 2)
    assert (len(tune), len(report)) == (20, 20)
    assert set(tune).isdisjoint(report)
    assert np.array_equal(store.counts, np.bincount(store.train.tokens >> 1, minlength=store.vocabulary.size))
    assert (type(store.train.tokens), store.train.tokens.dtype) == (np.ndarray, np.uint16)
    assert json.loads(json.dumps(store.summary()))["skipped_empty"] == 2


@pytest.mark.parametrize(
    ("count", "share", "half"),
    [(1, 0.5, 0), (19, 0.5, 0), (20, 0.02, 1), (52, 0.02, 2), (200, 0.02, 4), (200, 0, 0), (5000, 0.02, 50)],
)
def test_size_of_the_held_out_halves(count, share, half):
    hashes = [hash_document(text) for text in documents(count)]
    splits = list(map(choose_held_out(np.array(hashes * 2, np.uint64), share).split_of, hashes))
    assert (splits.count("tune"), splits.count("report")) == (half, half)


def test_one_document_trains_without_an_exam(tmp_path, run):
    store = run(write_corpus(tmp_path / "a.jsonl", [*documents(1), "\u200b"]))
    assert not store.has_exam
    assert (store.skipped_empty, len(store.train.documents)) == (1, 2)
    assert (len(store.train.sentences), len(store.tune.tokens), store.report.documents.tolist()) == (4, 0, [0])


def test_held_out_text_does_not_shape_the_vocabulary(tmp_path, run):
    store = run(write_corpus(tmp_path / "a.jsonl", [chr(0x4E00 + index) for index in range(40)]))
    assert set(store.tune.tokens >> 1) == set(store.report.tokens >> 1) == {store.vocabulary.unk}
    assert store.unknown_rate == 0


@pytest.mark.parametrize(("size", "dtype"), [(32768, np.uint16), (32769, np.uint32)])
def test_the_largest_id_survives(tmp_path, run, size, dtype):
    tokenizer = write_listing(tmp_path / "tokenizer", [f"w{index}" for index in range(5, size)])
    store = run(write_corpus(tmp_path / "a.jsonl", [f"w{size - 1} other"]), tokenizer=tokenizer)
    assert (store.train.tokens.dtype, int(store.train.tokens[0]) >> 1, store.unknown_rate) == (dtype, size - 1, 0.5)


def test_the_cache_goes_by_content(tmp_path, run, corpus, monkeypatch):
    first = run(corpus)
    packed = tmp_path / "other.jsonl.gz"
    packed.write_bytes(gzip.compress(corpus.read_bytes()))
    assert run(packed).fingerprint == run(corpus, tokenizer=str(first.path)).fingerprint == first.fingerprint
    changes = [{"lowercase": False}, {"vocab_size": 70}, {"held_out": 0}]
    changes += [{"tokenizer": write_listing(tmp_path / "tokenizer", ["it"])}]
    others = [run(corpus, **change) for change in changes]
    others.append(run(corpus, tokenizer=write_listing(tmp_path / "tokenizer", ["on"])))
    moved, times = shutil.copy(corpus, tmp_path / "moved.jsonl"), corpus.stat()
    corpus.write_text(corpus.read_text().replace("Story 1 ", "Story 2 "))
    os.utime(corpus, ns=(times.st_atime_ns, times.st_mtime_ns))
    others.append(run(corpus))
    assert len({store.fingerprint for store in [first, *others]}) == 7
    monkeypatch.delattr(build.Build, "encode")
    assert run(moved, length=64, format="full_sentences").path == first.path


def test_a_killed_build_is_cleared_and_two_at_once_go_on_from_its_shares(stores, corpus):
    killed = subprocess.run(script(corpus, stores, "store.write_record = lambda *_: os._exit(9)"), capture_output=True)
    assert killed.returncode == 9
    assert not list(stores.glob("[!.]*"))
    both = [subprocess.Popen(script(corpus, stores), stdout=subprocess.PIPE, stderr=subprocess.PIPE) for _ in range(2)]
    (first, first_log), (second, second_log) = (process.communicate() for process in both)
    assert first == second
    assert len(first.split()) == 1, "a heavy library was imported"
    assert b"as JSON" in killed.stderr and b"as JSON" not in first_log + second_log, "finished shares are kept"
    assert not list(stores.parent.glob("shares/*"))
    assert len([path for path in stores.iterdir() if path.is_dir()]) == 1


def test_a_full_disk_is_one_message_and_loses_nothing(run, stores, corpus, monkeypatch):
    def fail(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    kept = run(corpus)
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(UserError, match="No space left.*--cache_dir"):
        run(corpus, lowercase=False)
    assert [path.name for path in stores.iterdir() if path.is_dir()] == [kept.path.name]


def test_a_damaged_store_is_refused(run, corpus):
    (run(corpus).path / "train.tokens").write_bytes(b"ab")
    with pytest.raises(UserError, match="train.tokens is missing or damaged. Delete"):
        run(corpus)


def test_a_source_is_hashed_again_only_once_it_changes(run, corpus, monkeypatch):
    hashed, hash_file = [], shares._hash_file
    monkeypatch.setattr(shares, "_hash_file", lambda path: hashed.append(path) or hash_file(path))
    monkeypatch.setattr(shares, "SETTLED_SECONDS", 1e9)
    assert run(corpus).path == run(corpus).path
    assert len(hashed) == 2, "a file that has only just been written may change unseen"
    monkeypatch.setattr(shares, "SETTLED_SECONDS", -1)
    first, times = run(corpus), corpus.stat()
    assert (run(corpus).path, len(hashed)) == (first.path, 3)
    while corpus.stat().st_ctime_ns == times.st_ctime_ns:
        corpus.write_text(corpus.read_text().replace("Story 1 ", "Story 2 "))
        os.utime(corpus, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert run(corpus).fingerprint != first.fingerprint


def test_worker_processes_build_the_same_store_as_one(tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "BATCH_CHARACTERS", 300)
    data = DataConfig(source=str(write_corpus(tmp_path / "a.jsonl", documents(300))), vocab_size=64)
    monkeypatch.setattr(workers.loky, "cpu_count", lambda: 1)
    alone = prepare.prepare_store(data, tmp_path / "alone")
    monkeypatch.setattr(workers.loky, "cpu_count", lambda: 3)
    monkeypatch.setattr(encoding.Encoder, "encode", None)  # so that this process cannot do the work
    assert prepare.prepare_store(data, tmp_path / "together").fingerprint == alone.fingerprint


def test_ten_times_the_text_takes_about_the_same_memory(tmp_path, run, monkeypatch):
    monkeypatch.setattr(reading, "BATCH_CHARACTERS", 5000)
    monkeypatch.setattr(encoding, "CACHE_CHARACTERS", 10_000)
    monkeypatch.setattr(workers.loky, "cpu_count", lambda: 1)  # memory is traced in this process only
    monkeypatch.setattr(wordpiece, "SAMPLE_CHARACTERS", 30_000)
    rng, peaks = random.Random(0), []
    for count in (20, 200):
        texts = (" ".join(str(rng.random()) for _ in range(200)) for _ in range(count))
        source = write_corpus(tmp_path / "a.jsonl", texts)
        tracemalloc.start()
        run(source, vocab_size=100)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]


def test_mistakes_name_their_field(tmp_path, run, corpus):
    (tmp_path / "folder").mkdir()
    os.mkfifo(tmp_path / "pipe")
    for source, settings, message in [
        ("", {}, "data.source is empty"),
        (f"{corpus},{tmp_path}/*.csv", {}, r"data.source: nothing is at .*\*.csv"),
        (tmp_path / "folder", {}, "data.source: .* holds no files"),
        (tmp_path / "pipe", {}, "data.source: .* is a pipe"),
        (write_corpus(tmp_path / "blank.jsonl", [" "]), {}, "data.source: .* holds no text"),
        (write_corpus(tmp_path / "unseen.jsonl", ["\u200b"]), {}, "data.source: .* no tokens"),
        ("builtin:story", {}, "Did you mean builtin:stories"),
        (corpus, {"encoding": "utf-9"}, "data.encoding: 'utf-9' is unknown"),
        (corpus, {"language": "English"}, "data.language"),
    ]:
        with pytest.raises(UserError, match=message):
            run(source, **settings)


def test_the_synthetic_stories_are_fixed_and_split_into_pieces(run):
    assert hashlib.sha256("\n\n".join(generate_stories()).encode()).hexdigest()[:16] == "7dde3eb1a2bdd43d"
    store = run("builtin:stories", vocab_size=512)
    sizes = store.train.sizes()
    assert store.synthetic and store.has_exam
    assert sizes["sentences"] == 6 * sizes["documents"]
    assert 6 < sizes["tokens"] / sizes["sentences"] < 7
    assert np.mean(store.train.tokens & 1 == 0) > 0.1


def define_tfds(name, train):
    """A data set that TFDS itself builds."""
    tfds = _import_tfds()

    class Builder(tfds.core.GeneratorBasedBuilder, skip_registration=True):
        VERSION = tfds.core.Version("1.0.0")

        def _info(self):
            features = tfds.features.FeaturesDict({"text": tfds.features.Text()})
            return tfds.core.DatasetInfo(builder=self, features=features, disable_shuffling=True)

        def _split_generators(self, _):
            return {"train": self._generate_examples(train), "test": self._generate_examples(documents(3))}

        def _generate_examples(self, texts):
            return enumerate({"text": text} for text in texts)

    return type(name, (Builder,), {"__module__": __name__})


def test_the_files_of_a_tfds_data_set_are_shared_out_and_lose_wiki40bs_markup(tmp_path, run, stores, monkeypatch):
    import tensorflow_datasets as tfds

    page = "\n_START_ARTICLE_\nTitle {0}\n_START_SECTION_\nLife\n_START_PARAGRAPH_\nBorn in {0}._NEWLINE_It rained."
    plain = [f"Title {index}\nLife\nBorn in {index}.\nIt rained." for index in range(60)]
    builder = define_tfds("MarkedPages", [page.format(index) for index in range(60)])(data_dir=tmp_path / "tfds")
    config = tfds.download.DownloadConfig(num_shards=3, try_download_gcs=False)
    builder.download_and_prepare(download_config=config, file_format="array_record")
    monkeypatch.setattr(shares, "LEAST_BYTES", 1)
    source = f"tfds:{builder.data_dir}"
    assert prepare.prepare_store(DataConfig(source=source), stores.parent, (1, 2))["missing"] == 2
    assert run(source).fingerprint == run(write_corpus(tmp_path / "a.jsonl", plain)).fingerprint
    sliced = write_corpus(tmp_path / "b.jsonl", plain[25:45] + documents(3))
    assert run(f"{source}@train[25:45]+test").fingerprint == run(sliced).fingerprint


def test_tfds_gives_the_store_of_the_same_text_in_a_file(tmp_path, run, corpus, monkeypatch):
    import tensorflow_datasets as tfds

    define_tfds("LocalTales", documents(60))
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "tfds"))
    assert run("tfds:local_tales").fingerprint == run(corpus).fingerprint
    assert run("tfds:local_tales@test").train.sizes()["documents"] == 3
    for source in ("tfds:local_tails", "tfds:local_tales@dev"):
        with pytest.raises(UserError, match=f"data.source: {source} cannot be opened"):
            run(source)

    folder = tmp_path / "tfds/local_tales/1.0.0"
    info = folder / "dataset_info.json"
    info.write_text(info.read_text().replace("array_record", "tfrecord"))
    payloads = (tfds.builder_from_directory(folder).info.features.serialize_example({"text": t}) for t in documents(60))
    records = b"".join(struct.pack(f"<Q4x{len(payload)}s4x", len(payload), payload) for payload in payloads)
    (folder / "local_tales-train.tfrecord-00000-of-00001").write_bytes(records)
    part = write_corpus(tmp_path / "part.jsonl", documents(60)[5:30])
    assert run(f"tfds:{folder}@train[5:30]").fingerprint == run(part).fingerprint


@pytest.mark.outside
@pytest.mark.parametrize(
    ("source", "settings", "most_unknown", "most_unknown_held_out"),
    [
        ("en/wikipedia-07.jsonl.xz", {"vocab_size": 2000}, 1e-3, 2e-3),
        ("ja/wikipedia-00.jsonl.xz", {"language": "ja"}, 1e-5, 1e-3),
    ],
)
def test_real_text_has_few_unknown_tokens(run, corpora, source, settings, most_unknown, most_unknown_held_out):
    store = run(corpora / source, **settings)
    assert store.unknown_rate < most_unknown
    assert np.mean(store.report.tokens >> 1 == store.vocabulary.unk) < most_unknown_held_out
