"""Wall time and peak memory of preparing a token store, at several corpus sizes.

    python benchmarks/prepare.py 'wiki/*.jsonl.xz' --datasets

The first megabytes of the source are written as JSON Lines, and each measurement is a fresh process with an empty
cache. Times leave out imports. `datasets.map` gets the same file, tokenizer and cores; it finds no sentence or word
boundaries, and so does less.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from bert_jax.config.schema import DataConfig
from bert_jax.text.prepare import prepare_store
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


def measure(job: str, corpus: Path, tokenizer: str, cache: Path) -> dict:
    command = [sys.executable, __file__, str(corpus), "--child", job, tokenizer, str(cache)]
    child = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"HF_HUB_OFFLINE": "1"})
    if child.returncode:
        sys.exit(child.stderr)
    return json.loads(child.stdout.splitlines()[-1])


def show(megabytes: float, job: str, result: dict) -> None:
    print(
        f"| {megabytes:.0f} | {job} | {result['seconds']:.1f} | {megabytes / result['seconds']:.1f} "
        f"| {result['cpu']:.1f} | {result['peaks'][0]:.0f} | {result['peaks'][1]:.0f} | {result['tokens']:,} |",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("source", help="as for data.source")
    parser.add_argument("--megabytes", type=float, nargs="+", default=[20, 200])
    parser.add_argument("--datasets", action="store_true", help="also time Hugging Face's datasets.map")
    parser.add_argument("--child", nargs=3, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.child:
        job, tokenizer, cache = arguments.child
        result = {"prepare": run_prepare, "datasets": run_datasets}[job](arguments.source, tokenizer, cache)
        usages = [resource.getrusage(whose) for whose in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)]
        peaks = [usage.ru_maxrss / 1e6 * (1 if sys.platform == "darwin" else 1024) for usage in usages]
        print(json.dumps(result | {"peaks": peaks, "cpu": sum(usage.ru_utime + usage.ru_stime for usage in usages)}))
        return

    print(f"{os.cpu_count()} cores, load average {os.getloadavg()[0]:.1f} at the start\n")
    print("| MB | Job | Seconds | MB/s | CPU seconds | Peak MB | Largest worker's | Tokens |\n" + "|---" * 8 + "|")
    for megabytes in arguments.megabytes:
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            corpus = folder / "corpus.jsonl"
            size = write_corpus(arguments.source, corpus, megabytes)
            learned = measure("prepare", corpus, "train", folder / "learned")
            show(size, "prepare, learning a vocabulary", learned)
            show(size, "prepare, given that vocabulary", measure("prepare", corpus, learned["store"], folder / "given"))
            show(size, "prepare again, from the cache", measure("prepare", corpus, "train", folder / "learned"))
            if arguments.datasets:
                show(size, "datasets.map", measure("datasets", corpus, learned["store"], folder / "datasets"))


if __name__ == "__main__":
    main()
