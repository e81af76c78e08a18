"""LAMA: is the model's first guess for a blank the fact's object? Shapes: F facts, n tokens, V vocabulary."""

import collections
import statistics
from dataclasses import dataclass
from typing import Any

import numpy as np
from etils import epath

from bert_jax.batches.packing import Slices
from bert_jax.errors import UserError
from bert_jax.files import PathLike
from bert_jax.pretrained.model import Model
from bert_jax.probes.base import Probe, left_out, look_alike
from bert_jax.probes.blanks import with_blanks
from bert_jax.probes.facts import Fact, Relation, read_facts
from bert_jax.text.folders import existing
from bert_jax.text.sizes import check_file_size
from bert_jax.text.streams import read_lines
from bert_jax.text.tokens import Tokens, tokenize

GUESSES = 10


@dataclass(eq=False)
class Lama(Probe):
    name = "lama"
    metric = "p_at_1"
    origin = "https://dl.fbaipublicfiles.com/LAMA/data.zip"
    folder_names = "lama"

    vocabulary: PathLike = ""  # a file with a word on each line: the only objects and the only guesses
    text_column: str = ""
    object_column: str = ""

    def read(self) -> Any:
        self.words = self._read_words() if self.vocabulary else set()
        found: dict[Relation, dict[Fact, None]] = collections.defaultdict(dict)
        reasons: collections.Counter[str] = collections.Counter()
        for relation, fact in read_facts(self.data, self.encoding, self.text_column, self.object_column):
            if isinstance(fact, str):
                reasons[fact] += 1
            elif fact in found.get(relation, ()):
                reasons["they repeat another"] += 1
            elif self.words and fact.answer not in self.words:
                reasons["their object is not in --vocabulary"] += 1
            else:
                found[relation][fact] = None
        self.notes += left_out("Facts", reasons) + look_alike(map(str, found))
        if not found:
            remedy = "Give each row a `text` with one [MASK], and its `answer`."
            raise UserError(" ".join([f"--data: {self.data} has no facts.", *self.notes, remedy]))
        self.facts = {relation: self.sample(list(facts), self.limit) for relation, facts in sorted(found.items())}
        return [list(self.facts.items()), sorted(self.words)]

    def _read_words(self) -> set[str]:
        check_file_size(path := existing(self.vocabulary, "--vocabulary"))
        lines = read_lines(path, self.encoding)
        if not (words := set(filter(None, map(str.strip, lines)))):
            raise UserError(f"--vocabulary: {self.vocabulary} is empty. Give it one word on each line.")
        return words

    def objection(self, model: Model) -> str:
        if model.causal:
            return f"{model.name} cannot fill a blank: it was trained left to right. blimp and structural can score it."
        return model.why_no_tokens

    def score(self, model: Model, folder: epath.Path | None) -> dict[str, Any]:
        facts = [fact for own in self.facts.values() for fact in own]
        tokens = tokenize(model.vocabulary, ["".join(fact) for fact in facts])
        places_F = _object_places(facts, tokens, model.vocabulary.unk)
        is_long_F = np.diff(tokens.starts) + 2 > model.longest_text
        ranks_F = np.full(len(facts), -1)
        if len(kept := np.flatnonzero((places_F >= 0) & ~is_long_F)):
            ranks_F[kept] = self._ranks(model, tokens, kept, places_F[kept])

        ranks = np.split(ranks_F, np.cumsum(list(map(len, self.facts.values())))[:-1])
        rows = {relation: _marks(own) for relation, own in zip(self.facts, ranks, strict=True)}
        scored = {relation: row for relation, row in rows.items() if row["facts"]}
        metrics = _means(list(scored.values()), "")
        if len(parts := {relation.part for relation in scored}) > 1:
            for part in sorted(filter(None, parts)):
                metrics |= _means([row for relation, row in scored.items() if relation.part == part], f"{part}_")
        reasons = {
            "their object is not one token of this model's": int((places_F < 0).sum()),
            f"they have over {model.longest_text:,} tokens": int((is_long_F & (places_F >= 0)).sum()),
        }
        return {
            "metrics": metrics,
            "relations": {str(relation): row for relation, row in rows.items()},
            "skipped": sum(reasons.values()),
            "notes": left_out("Facts", reasons),
        }

    def _ranks(self, model: Model, tokens: Tokens, facts_F: np.ndarray, places_F: np.ndarray) -> np.ndarray:
        """Where each object comes among the guesses, from 0; or GUESSES if it is not there."""
        texts = Slices(tokens.ids, tokens.starts[facts_F], tokens.starts[facts_F + 1])
        inputs = with_blanks(model.vocabulary, texts, places_F)
        allowed_V = self._allowed(model, tokens.ids[places_F])
        count = min(GUESSES, int(allowed_V.sum()))
        _, guesses_FxC = model.read(inputs, "best_tokens", count, allowed=allowed_V)
        is_right_FxC = guesses_FxC == tokens.ids[places_F, None]
        return np.where(is_right_FxC.any(1), is_right_FxC.argmax(1), GUESSES)

    def _allowed(self, model: Model, objects_F: np.ndarray) -> np.ndarray:
        ids = np.arange(model.vocabulary.size)
        if self.words:  # many tokenizers have one token for a word after a space, and another for it elsewhere
            spelled = tokenize(model.vocabulary, [space + word for word in self.words for space in ("", " ")])
            ids = np.union1d(spelled.ids[spelled.starts[:-1][np.diff(spelled.starts) == 1]], objects_F)
        return np.isin(np.arange(model.vocab_size), np.setdiff1d(ids, model.vocabulary.special_ids))


def _object_places(facts: list[Fact], tokens: Tokens, unknown: int | None) -> np.ndarray:
    """Which of all the tokens is each fact's object, as it is spelled in its sentence; -1 if no one token is."""
    owners_n = np.repeat(np.arange(len(facts)), np.diff(tokens.starts))
    begins_n, ends_n = np.array([(len(before), len(before + answer)) for before, answer, _ in facts])[owners_n].T
    firsts_n, lasts_n = tokens.spans.T
    is_inside_n = (firsts_n >= begins_n) & (firsts_n < ends_n) & (lasts_n <= ends_n)
    touches_n = is_inside_n | ((firsts_n < ends_n) & (lasts_n > begins_n))
    is_alone_F = np.bincount(owners_n[touches_n], minlength=len(facts)) == 1
    places = np.flatnonzero(is_inside_n & is_alone_F[owners_n] & (tokens.ids != unknown))
    places_F = np.full(len(facts), -1)
    places_F[owners_n[places]] = places
    return places_F


def _marks(ranks_F: np.ndarray) -> dict[str, float]:
    kept = ranks_F[ranks_F >= 0]
    shares = {f"p_at_{count}": float((kept < count).mean()) for count in (1, GUESSES) if len(kept)}
    return shares | {"facts": len(kept), "skipped": len(ranks_F) - len(kept)}


def _means(rows: list[dict[str, float]], prefix: str) -> dict[str, float]:
    return {prefix + name: statistics.fmean(row[name] for row in rows) for name in ("p_at_1", "p_at_10") if rows}
