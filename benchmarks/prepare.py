"""Wall time and peak memory of preparing a token store, at several corpus sizes.

    python benchmarks/prepare.py 'wiki/*.jsonl.xz' --datasets
    python benchmarks/prepare.py --tokens 1e9 1e10

The first megabytes of the source are written as JSON Lines, and each measurement is a fresh process with an empty
cache. Times leave out imports. `datasets.map` gets the same file, tokenizer and cores; it finds no sentence or word
boundaries, and so does less.

With --tokens, it times the way from a config to the first batch on a made-up store of that size. Its tokens and its
source are sparse files, but its boundaries are real, and take 0.35 bytes of disk for each token.
"""

import argparse
import json
import os
import resource
import shutil
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np
from common import machine, noted, timed

from bert_jax.config.presets import load_config
from bert_jax.config.resolve import resolve
from bert_jax.config.schema import Config, DataConfig
from bert_jax.pretraining.inputs import training_batcher
from bert_jax.text.prepare import find_build, prepare_store
from bert_jax.text.shares import SETTLED_SECONDS
from bert_jax.text.sources import find_parts
from bert_jax.text.store import SPLITS


def write_corpus(source: str, path: Path, megabytes: float) -> float:
    documents = (text for part in find_parts(DataConfig(source=source)) for text in part.read()[1])
    with path.open("wb") as file:
        for text in documents:
            file.write(json.dumps({"text": text}, ensure_ascii=False).encode() + b"\n")
            if file.tell() >= megabytes * 1e6:
                break
        return file.tell() / 1e6


def run_prepare(corpus: str, tokenizer: str, cache: str) -> dict:
    start = time.perf_counter()
    summary = prepare_store(DataConfig(source=corpus, tokenizer=tokenizer), cache).summary()
    tokens = sum(summary[split]["tokens"] for split in SPLITS)
    return {"seconds": time.perf_counter() - start, "tokens": tokens, "store": summary["path"]}


def run_datasets(corpus: str, tokenizer: str, cache: str) -> dict:
    import datasets
    import pyarrow.compute
    from transformers import AutoTokenizer

    encode = AutoTokenizer.from_pretrained(tokenizer)
    options = {"add_special_tokens": False, "return_attention_mask": False, "return_token_type_ids": False}
    start = time.perf_counter()
    rows = datasets.Dataset.from_json(corpus, cache_dir=cache)
    rows = rows.map(lambda batch: encode(batch["text"], **options), batched=True, remove_columns=["text"])
    seconds = time.perf_counter() - start
    return {
        "seconds": seconds,
        "tokens": int(pyarrow.compute.list_value_length(rows.data["input_ids"]).to_numpy().sum()),
    }


def large_config(source: str, row_format: str = "auto") -> Config:
    sentence = "nsp" if row_format.endswith("pairs") else "none"
    settings = {"data.source": source, "data.format": row_format, "objective.sentence": sentence}
    return resolve(load_config("base", settings | {"data.length": 512, "train.batch_size": 256}))


def write_large_store(source: Path, cache: Path, tokens: int) -> int:
    """Sentences of 25 tokens and documents of 18 sentences on average, as in web text. Returns how many documents."""
    source.mkdir()
    for number in range(1024):  # a byte for each token, which compressed text comes close to
        with open(source / f"{number}.txt", "wb") as file:
            file.truncate(tokens // 1024)
    time.sleep(SETTLED_SECONDS)
    store = Path(find_build(large_config(str(source)).data, cache).store)  # hashes the source, as a real build does
    shutil.copytree(prepare_store(DataConfig(source="builtin:stories"), cache).path, store)
    random, ends = np.random.default_rng(0), {"sentences": [0], "first_sentences": [0], "documents": [0]}
    for name in ends:
        (store / f"train.{name}").write_bytes(bytes(8))
    while ends["documents"][-1] < tokens:
        firsts = random.geometric(1 / 18, 10_000).cumsum()
        sentences = ends["sentences"][-1] + random.integers(5, 46, firsts[-1]).cumsum()
        ends = {"sentences": sentences, "first_sentences": ends["first_sentences"][-1] + firsts}
        ends["documents"] = sentences[firsts - 1]
        for name, values in ends.items():
            with open(store / f"train.{name}", "ab") as file:
                values.tofile(file)
    os.truncate(store / "train.tokens", 2 * ends["documents"][-1])
    record = json.loads((store / "store.json").read_text())
    record["bytes"] = {name: (store / name).stat().st_size for name in record["bytes"]}
    (store / "store.json").write_text(json.dumps(record))
    return record["bytes"]["train.documents"] // 8 - 1


def run_first_batch(source: str, row_format: str, cache: str) -> dict:
    config, start, cpu = large_config(source, row_format), time.perf_counter(), time.process_time()
    training_batcher(config, prepare_store(config.data, cache)).training_batch(0)
    times = {"seconds": time.perf_counter() - start, "own_cpu": time.process_time() - cpu}
    tracemalloc.start()  # resident memory would also count mapped pages, which the system can take back
    training_batcher(config, prepare_store(config.data, cache)).training_batch(0)
    return times | {"allocated": tracemalloc.get_traced_memory()[1] / 1e6}


def show_first_batches(sizes: list[float]) -> None:
    print("| Tokens | Documents | Format | Seconds | CPU seconds | Peak MB allocated | Resident |\n" + "|---" * 7 + "|")
    for tokens in sizes:
        with tempfile.TemporaryDirectory() as scratch:
            source, cache = Path(scratch) / "source", Path(scratch) / "cache"
            documents = write_large_store(source, cache, int(tokens))
            for row_format in ("random_pairs", "full_sentences"):
                result = measure("first batch", source, row_format, cache)
                print(
                    f"| {tokens:,.0f} | {documents:,} | {row_format} | {result['seconds']:.1f} "
                    f"| {result['own_cpu']:.1f} | {result['allocated']:.0f} | {result['peaks'][0]:.0f} |",
                    flush=True,
                )


def measure(job: str, corpus: Path, option: str, cache: Path) -> dict:
    printed, _ = timed(__file__, corpus, "--child", job, option, cache, environment={"HF_HUB_OFFLINE": "1"})
    return json.loads(printed.splitlines()[-1])


def show(megabytes: float, job: str, result: dict) -> None:
    print(
        f"| {megabytes:.0f} | {job} | {result['seconds']:.1f} | {megabytes / result['seconds']:.1f} "
        f"| {result['cpu']:.1f} | {result['peaks'][0]:.0f} | {result['peaks'][1]:.0f} | {result['tokens']:,} |",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("source", nargs="?", default="builtin:stories", help="as for data.source")
    parser.add_argument("--tokens", type=float, nargs="+", help="time the first batch on stores of these sizes")
    parser.add_argument("--megabytes", type=float, nargs="+", default=[20, 200])
    parser.add_argument("--datasets", action="store_true", help="also time Hugging Face's datasets.map")
    parser.add_argument("--child", nargs=3, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.child:
        job, option, cache = arguments.child
        jobs = {"prepare": run_prepare, "datasets": run_datasets, "first batch": run_first_batch}
        result = jobs[job](arguments.source, option, cache)
        usages = [resource.getrusage(whose) for whose in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)]
        peaks = [usage.ru_maxrss / 1e6 * (1 if sys.platform == "darwin" else 1024) for usage in usages]
        print(json.dumps(result | {"peaks": peaks, "cpu": sum(usage.ru_utime + usage.ru_stime for usage in usages)}))
        return

    print(machine())
    if arguments.tokens:
        show_first_batches(arguments.tokens)
        return
    print("| MB | Job | Seconds | MB/s | CPU seconds | Peak MB | Largest worker's | Tokens |\n" + "|---" * 8 + "|")
    for megabytes in arguments.megabytes:
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            corpus = folder / "corpus.jsonl"
            size = write_corpus(arguments.source, corpus, megabytes)
            learned = measure("prepare", corpus, "train", folder / "learned")
            show(size, "prepare, learning a vocabulary", learned)
            given = measure("prepare", corpus, learned["store"], folder / "given")
            show(size, "prepare, given that vocabulary", given)
            show(size, "prepare again, from the cache", measure("prepare", corpus, "train", folder / "learned"))
            if arguments.datasets:
                peer = measure("datasets", corpus, learned["store"], folder / "datasets")
                ratio = noted(f"prepare, {size:.0f} MB: datasets.map", peer["seconds"] / given["seconds"])
                show(size, f"datasets.map ({ratio})", peer)


if __name__ == "__main__":
    main()
