"""Fine-tuning, `predict` and `fill-mask` beside Transformers on PyTorch, each as a process of its own.

    python benchmarks/finetune.py scores DATA --tasks stsb wnut17 squad    # the same settings, several seeds
    python benchmarks/finetune.py speed DATA

DATA holds the tasks' folders, as for --task_data.
"""

import argparse
import json
import statistics
import tempfile
from pathlib import Path

from common import bert_jax, flags, machine, noted, timed

from bert_jax.tasks.data.load import Files, find_data, load_dataset, read_new

TINY, BASE = "google/bert_uncased_L-2_H-128_A-2", "google-bert/bert-base-cased"
SETTINGS = {"sst2": (1, 3e-4, 128), "stsb": (3, 3e-4, 128), "wnut17": (5, 5e-4, 128), "squad": (1, 5e-4, 256)}
FILL = "import sys, transformers; print(transformers.pipeline('fill-mask', sys.argv[1])(sys.argv[2]))"


def tune(who, model, task, root, seed, workdir):
    """Its metrics, the seconds in steps, and those of the whole process."""
    if who == "peer":
        printed, seconds = timed(__file__, "peer_tune", root, "--tasks", task, "--model", model, "--seeds", seed)
        return *json.loads(printed), seconds
    names = "train.epochs", "train.learning_rate", "data.length", "seed"
    job = f"--model={model}", f"--task={task}", f"--data={find_data(task, root)}", f"--workdir={workdir}"
    result, seconds = bert_jax("finetune", *job, *flags(dict(zip(names, (*SETTINGS[task], seed), strict=True))))
    return result["metrics"] | {"padding": result["padding"]}, result["tokens"] / result["tokens_per_second"], seconds


def scores(given, scratch):
    for task in given.tasks:
        for who in ("bert_jax", "peer"):
            runs = [tune(who, given.model, task, given.data, n, scratch / f"{task}-{n}")[0] for n in range(given.seeds)]
            columns = {name: [run[name] for run in runs] for name in runs[0]}
            cells = (f"{k} {statistics.mean(x):.4f} ± {statistics.stdev(x):.4f}" for k, x in columns.items())
            print(task, who, *cells, sep=" | ", flush=True)


def speed(given, scratch):
    """In turns. Each of ours runs once unmeasured, so that its compiled programs are in the cache."""

    def show(title, pairs):
        mine, peers = (statistics.median(side) for side in zip(*pairs, strict=True))
        print(f"| {title} | {mine:.1f} | {peers:.1f} | {noted(title, peers / mine)} |", flush=True)

    def compare(title, ours, theirs):
        timed(*ours)
        show(title, [(timed(*ours)[1], timed(*theirs)[1]) for _ in range(given.seeds)])

    print(f"{machine()}\n| Seconds | Ours | Peer | Ratio |")
    runs = [
        [tune(who, given.model, "sst2", given.data, n, scratch / str(n)) for who in ("bert_jax", "peer")]
        for n in range(given.seeds)
    ]
    for title, column in (("finetune, an SST-2 epoch: steps", 1), ("finetune, an SST-2 epoch: command", 2)):
        show(title, [(mine[column], peers[column]) for mine, peers in runs])
    print("Accuracy:", [[round(run[0]["accuracy"], 4) for run in pair] for pair in runs])

    timed("-m", "bert_jax", "export", f"--model={scratch}/0", f"--out={scratch}/tuned")
    sst2 = load_dataset(Files("sst2", find_data("sst2", given.data)))
    for name, model, kind, examples in (
        ("tiny", scratch / "tuned", "classify", sst2.eval),
        ("tiny", scratch / "tuned", "classify", sst2.train),
        ("base NER", "dslim/bert-base-NER", "tag", sst2.eval),
    ):
        (texts := scratch / "texts.txt").write_text("".join(f"{example.text}\n" for example in examples))
        ours = "-m", "bert_jax", "predict", f"--model={model}", f"--data={texts}"
        theirs = __file__, "peer_predict", texts, "--model", model, "--tasks", kind
        compare(f"predict, {name}, {len(examples):,} rows", ours, theirs)
    text = "Paris is the [MASK] of France."
    for name, model in (("tiny", TINY), ("base", BASE)):
        ours, theirs = ("-m", "bert_jax", "fill-mask", f"--model={model}", text), ("-c", FILL, model, text)
        compare(f"fill-mask, {name}", ours, theirs)


def peer_tune(given, _):
    import torch
    from peer_tasks import Peer

    torch.manual_seed(given.seeds)
    [task] = given.tasks
    dataset, (epochs, learning_rate, length) = load_dataset(Files(task, find_data(task, given.data))), SETTINGS[task]
    peer = Peer(given.model, dataset.kind, dataset.labels, length)
    seconds = peer.train(dataset.train, epochs, learning_rate)
    print(json.dumps([peer.scores(dataset.eval), seconds]))


def peer_predict(given, _):
    """It only prints each row's best labels, which is less than `predict` does."""
    from peer_tasks import Peer

    [kind] = given.tasks
    peer = Peer(given.model, kind, "1234" if kind == "tag" else "01", 512)
    texts = [example.text for example in read_new(kind, given.data, Files(kind))]
    for logits in peer.logits(peer.tokenizer(texts, truncation=True)):
        print(logits.argmax(-1).tolist())


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (scores, speed, peer_tune, peer_predict)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("data")
    parser.add_argument("--model", default=TINY)
    parser.add_argument("--tasks", nargs="+", default=["stsb", "wnut17", "squad"])
    parser.add_argument("--seeds", type=int, default=3, help="and rounds of each timing")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        jobs[arguments.job](arguments, Path(folder))
