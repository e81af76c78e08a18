"""A line for each run that ends and, on a terminal, a live table of the arms."""

import shutil
import statistics
import sys
from collections import Counter
from collections.abc import Sequence

from tqdm import tqdm

from bert_jax import console
from bert_jax.console import say
from bert_jax.reports.terminal import one_line, width
from bert_jax.sweeps.state import Key, Run

_WIDEST_NAME = 40
_SPARE_LINES = 6  # below the table, for the bar of the run in hand


class Progress:
    def __init__(self, runs: Sequence[Run]) -> None:
        self.runs = {run.key: run for run in runs}
        self.numbers = {run.key: number for number, run in enumerate(runs, 1)}
        self.running: set[Key] = set()
        self.arms = list(dict.fromkeys(arm for run in runs for arm in run.arms))
        is_live = sys.stderr.isatty() and not console.is_quiet and any(run.to_do for run in runs)
        height = min(1 + len(self.arms), max(2, shutil.get_terminal_size().lines - _SPARE_LINES)) * is_live
        # Each line is a bar with nothing but text, so that notices and the training bar keep clear of it.
        self.lines = [tqdm(bar_format="{desc}", leave=False, dynamic_ncols=True) for _ in range(height)]
        self._draw()

    def label(self, run: Run) -> str:
        return f"[{self.numbers[run.key]}/{len(self.runs)}] {one_line(run.title)}"

    def began(self, run: Run) -> None:
        self.running.add(run.key)
        self._draw()

    def ended(self, run: Run) -> None:
        self.runs[run.key] = run
        self.running.remove(run.key)
        for arm, scores in run.scores.items():
            shown = [f"{name} {'diverged' if x is None else f'{x:.3f}'}" for name, x in scores.items()]
            say(f"{self.label(run)}{f' ({one_line(arm)})' * (arm != run.arms[0])}: {', '.join(shown)}")
        for failure in run.failures:
            say(f"{self.label(run)}: {failure}")
        self._draw()

    def close(self) -> None:
        for line in reversed(self.lines):
            line.close()

    def _draw(self) -> None:
        if not self.lines:
            return
        runs = self.runs.values()
        names = list(dict.fromkeys(x for run in runs if not run.key.trial_rate for y in run.scores.values() for x in y))
        busy = {arm for key in self.running for arm in self.runs[key].arms}
        shown = set(sorted(self.arms, key=lambda arm: arm not in busy)[: len(self.lines) - 1])
        rows = [["arm", "done", "running", "failed", "waiting", *names]]
        rows += [self._row(arm, names) for arm in self.arms if arm in shown]
        for line, text in zip(self.lines, aligned(rows), strict=True):
            line.set_description_str(text)

    def _row(self, arm: str, names: list[str]) -> list[str]:
        runs = [run for run in self.runs.values() if arm in run.arms]
        counts = Counter(
            "running" if x.key in self.running else "failed" if x.failures else "waiting" if x.to_do else "done"
            for x in runs
        )
        found = [[run.scores[arm][name] for run in runs if name in run.scores.get(arm, {})] for name in names]
        return [
            one_line(arm)[:_WIDEST_NAME],
            *(str(counts[status] or "·") for status in ("done", "running", "failed", "waiting")),
            *(f"{statistics.fmean(scores):.3f}" if scores else "" for scores in found),
        ]


def aligned(rows: list[list[str]]) -> list[str]:
    sizes = [max(map(width, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(x + " " * (n - width(x)) for x, n in zip(row, sizes, strict=True)).rstrip() for row in rows]
