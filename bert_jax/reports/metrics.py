"""What a metric's name says about it. Any name works; one that is not listed is taken for a downstream score."""

import re
from collections.abc import Iterable

TASK_MEAN = "tasks/mean"
REFERENCES = {
    "unigram_loss": "word frequencies alone",
    "uniform_loss": "guessing",
    "rtd_prior_loss": "the share of replaced tokens alone",
}
# An arm's loss at predicting tokens is the first of these that it has.
TOKEN_LOSSES = ("mlm_loss", "clm_loss", "generator_loss")
HEADLINES = (*TOKEN_LOSSES, "mlm_accuracy", "nsp_accuracy", "sop_accuracy", "rtd_loss", "boundary_loss")
# By the name without its "_loss" or "_accuracy".
PAPERS = {
    "mlm": "single segments, 15% shown as [MASK]",
    "mlm_801010": "targets shown 80/10/10",
    "mlm_40": "40% of tokens masked",
    "mlm_words": "whole words masked",
    "mlm_spans": "spans of words masked",
    "mlm_pairs": "rows of two segments",
    "nsp": "next or random segment; chance accuracy is 0.5",
    "sop": "segments in order or swapped; chance accuracy is 0.5",
    "boundary": "spans, from the tokens around them",
    "rtd": "detecting the tokens that its own generator replaced",
    "generator": "the generator's masked tokens",
    "clm": "the next token, left to right",
}


def lower_is_better(name: str) -> bool:
    """The user names a task, so only what follows TASK/ counts."""
    return bool({"loss", "mse"} & set(re.split(r"[\W_]", name.split("/", 1)[-1])))


def task_of(name: str) -> str:
    return name.partition("/")[0] if "/" in name else ""


def paper_of(name: str) -> str:
    return name.replace("_loss", "").replace("_accuracy", "")


def is_from_exam(name: str) -> bool:
    return not task_of(name) and (name in REFERENCES or name.startswith(tuple(f"{paper}_" for paper in PAPERS)))


def describe(name: str) -> str:
    """The heading that a score goes under."""
    if name in REFERENCES:
        return "References, which need no model"
    if task_of(name):
        return "Mean of the tasks" if name == TASK_MEAN else f"Task: {task_of(name)}"
    return f"Exam: {PAPERS[paper_of(name)]}" if paper_of(name) in PAPERS else "Other scores"


def token_loss(names: Iterable[str]) -> str | None:
    present = set(names)
    return next((name for name in TOKEN_LOSSES if name in present), None)


def in_order(names: Iterable[str]) -> list[str]:
    """The tasks, the exam paper by paper, other scores, then the references."""
    ranks = {paper: rank for rank, paper in enumerate(PAPERS)}

    def place(name: str) -> tuple[bool, int, bool, str]:
        if task_of(name):
            return False, -1, name != TASK_MEAN, name
        return name in REFERENCES, ranks.get(paper_of(name), len(ranks)), not lower_is_better(name), name

    return sorted(set(names), key=place)
