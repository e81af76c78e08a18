"""Minimal pairs: does the model find the acceptable sentence the likelier? Shapes: P pairs."""

import collections
import statistics
from dataclasses import dataclass
from typing import Any

import numpy as np
from etils import epath

from bert_jax.errors import UserError
from bert_jax.pretrained.model import Model
from bert_jax.probes.base import Probe, left_out, look_alike
from bert_jax.probes.folders import bare_name, cell_text, data_files
from bert_jax.probes.likelihood import most_tokens, score_tokens
from bert_jax.text.tables import FORMATS, Column, read_table
from bert_jax.text.tokens import tokenize

GOOD = ("sentence_good", "good_sentence", "good", "acceptable", "grammatical")
BAD = ("sentence_bad", "bad_sentence", "bad", "unacceptable", "ungrammatical")
PARADIGM = ("UID", "paradigm", "phenomenon")
TIE = 1e-4  # nats. A bag of words scores two orders of the same words alike, but for rounding


@dataclass(eq=False)
class Blimp(Probe):
    name = "blimp"
    metric = "accuracy"
    origin = "https://github.com/alexwarstadt/blimp"
    folder_names = "blimp"

    good_column: str = ""
    bad_column: str = ""
    paradigm_column: str = ""

    def read(self) -> Any:
        columns = [
            Column.named(self.good_column, GOOD, "--good_column"),
            Column.named(self.bad_column, BAD, "--bad_column"),
            Column.named(self.paradigm_column, PARADIGM, "--paradigm_column", optional=True),
        ]
        paradigms, halves = collections.defaultdict(list), 0
        for path in data_files(self.data, FORMATS):
            for line, cells in read_table(path, columns, self.encoding):
                good, bad, paradigm = (cell_text(cell, path, line) for cell in cells)
                if good and bad:
                    paradigms[paradigm or bare_name(path)].append((good, bad))
                halves += bool(good) != bool(bad)
        if not paradigms:
            raise UserError(f"--data: {self.data} has no pairs. Give each row a `sentence_good` and a `sentence_bad`.")
        self.notes += left_out("Rows", {"they have only one sentence": halves}) + look_alike(paradigms)
        self.pairs = {name: self.sample(pairs, self.limit) for name, pairs in sorted(paradigms.items())}
        return self.pairs

    def objection(self, model: Model) -> str:
        return model.why_no_tokens

    def score(self, model: Model, folder: epath.Path | None) -> dict[str, Any]:
        tokens = tokenize(model.vocabulary, [text for pairs in self.pairs.values() for pair in pairs for text in pair])
        sizes_Px2 = np.diff(tokens.starts).reshape(-1, 2)
        is_long_P, is_empty_P = sizes_Px2.max(1) > most_tokens(model), sizes_Px2.min(1) == 0
        is_kept_P = ~is_long_P & ~is_empty_P
        margins_P = np.full(len(sizes_Px2), np.nan)
        margins_P[is_kept_P] = score_tokens(model, tokens, np.flatnonzero(is_kept_P.repeat(2))).reshape(-1, 2) @ [1, -1]

        ends = np.cumsum(list(map(len, self.pairs.values())))[:-1]
        parts = zip(self.pairs, np.split(margins_P, ends), np.split(is_kept_P, ends), strict=True)
        paradigms = {name: _marks(margins[is_kept]) for name, margins, is_kept in parts if is_kept.any()}
        reasons = {
            f"a sentence has over {most_tokens(model):,} tokens": int(is_long_P.sum()),
            "a sentence has no tokens": int((is_empty_P & ~is_long_P).sum()),
        }
        notes = left_out("Pairs", reasons)
        if ties := sum(row["ties"] for row in paradigms.values()):
            notes.append(f"Pairs whose sentences score the same, and which count as half right: {ties:,}.")
        if unknown := np.count_nonzero(tokens.ids == model.vocabulary.unk):
            notes.append(f"Tokens that the tokenizer does not know: {unknown:,} of {len(tokens.ids):,}.")
        accuracies = [row["accuracy"] for row in paradigms.values()]
        return {
            "metrics": {"accuracy": statistics.fmean(accuracies)} if accuracies else {},
            "scoring": "chain rule" if model.causal else "pseudo-log-likelihood",
            "paradigms": paradigms,
            "skipped": sum(reasons.values()),
            "notes": notes,
        }


def _marks(margins_P: np.ndarray) -> dict[str, float]:
    wins, ties = int((margins_P > TIE).sum()), int((abs(margins_P) <= TIE).sum())
    return {"accuracy": (wins + ties / 2) / len(margins_P), "pairs": len(margins_P), "ties": ties}
