"""What `--dry_run` shows."""

from dataclasses import dataclass
from typing import Any

from bert_jax.reports.terminal import one_line
from bert_jax.sweeps.progress import aligned
from bert_jax.sweeps.state import Run, State
from bert_jax.sweeps.worker import PRETRAINING


@dataclass(frozen=True)
class Listing:
    text: str  # for the terminal
    question: str
    metric: str
    tasks: list[str]
    runs: list[dict[str, Any]]
    trials: list[dict[str, Any]]
    shards: int  # the most that would each have work
    flops_to_do: int  # of pre-training, trials included
    notes: list[str]

    def to_json(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "text"}


def list_runs(state: State, shard: tuple[int, int], costs: list[dict[str, Any]], metric: str) -> Listing:
    def entry(run: Run) -> dict[str, Any]:
        which = {"arm": run.arms[0], "shared_with": run.arms[1:], "seed": run.key.seed, "folder": run.folder}
        rate = {"learning_rate": run.key.trial_rate} if run.key.trial_rate else {}
        return which | rate | costs[run.key.training] | {"to_do": run.to_do}

    trials, runs = state.shard(*shard)
    rows = [["run", "steps", "tokens", "FLOPs", "to do", "differs from the baseline in"]]
    for run in (*trials, *runs):
        cost = costs[run.key.training]
        changes = [f"{name}={value}" for name, value in cost["differences"].items()]
        changes += [f"shared with {' / '.join(run.arms[1:])}"] * (len(run.arms) > 1)
        amounts = f"{cost['steps']:,}", f"{cost['tokens']:,}", f"{cost['flops']:.2e}"
        rows.append([one_line(run.title), *amounts, ", ".join(run.to_do) or "done", one_line(", ".join(changes))])
    untrained = [costs[run.key.training] for run in (*trials, *runs) if PRETRAINING in run.to_do]
    tokens, flops = (sum(cost[name] for cost in untrained) for name in ("tokens", "flops"))
    question, tasks = state.record["question"], [task["name"] for task in state.record["tasks"]]
    lines = [
        one_line(question),
        "",
        *aligned(rows),
        "",
        f"{len(untrained)} of {len(rows) - 1} runs are left to pre-train: about {tokens:,} tokens and {flops:.2e} FLOPs"
        f"{', fine-tuning apart' * bool(tasks)}.",
        f"Primary metric: {metric or 'none is declared'}. Nothing was trained.",
    ]
    entries = list(map(entry, runs)), list(map(entry, trials))
    return Listing("\n".join(lines), question, metric, tasks, *entries, state.most_shards, flops, state.notices)
