"""How far a sweep has come, as plain data that can pass between processes."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple


class Key(NamedTuple):
    """One pre-training run."""

    training: int  # its place in the plan
    seed: int
    trial_rate: float | None = None


@dataclass(frozen=True)
class Run:
    key: Key
    arms: list[str]  # more than one if they differ only in their tasks
    folder: str
    to_do: list[str]  # "pre-training", and the names of tasks
    scores: dict[str, dict[str, float]] = field(default_factory=dict)  # by arm, for the progress table
    failures: list[str] = field(default_factory=list)  # of the attempt that has just ended

    @property
    def title(self) -> str:
        rate = self.key.trial_rate
        return f"{self.arms[0]}, {f'trial at rate {rate:g}' if rate else f'seed {self.key.seed}'}"


@dataclass(frozen=True)
class State:
    record: dict[str, Any]  # for sweep.json
    trials: list[Run]
    runs: list[Run]  # seed by seed, so that a partial sweep can be compared
    notices: list[str]
    is_small: bool  # whether one device holds a run

    def shard(self, index: int, count: int) -> tuple[list[Run], list[Run]]:
        """One worker's trials and runs. Those who pick a rate also use it, so that no worker waits for another."""
        if not self.trials:
            return [], self.runs[index::count]
        trials, runs = ([x for x in part if x.key.training % count == index] for part in (self.trials, self.runs))
        return trials, runs

    @property
    def most_shards(self) -> int:
        """Any more would have nothing to do."""
        return len({run.key.training for run in self.trials}) or len(self.runs)
