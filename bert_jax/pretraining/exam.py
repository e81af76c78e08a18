"""The frozen exam: the same held-out rows and masks for every arm and seed, whatever it trained on."""

import math
from typing import Any, NamedTuple

import jax
import numpy as np

from bert_jax.batches.batcher import Batch, Batcher, originals
from bert_jax.config.schema import Config, DataConfig, MaskConfig, ObjectiveConfig
from bert_jax.pretraining.network import Network
from bert_jax.text.store import Split, Store
from bert_jax.training.devices import own_part, spread
from bert_jax.training.step import means, scorer, totals

_SEED = 20181011
_SAMPLES, _SAMPLE_LENGTH = 6, 40


class Paper(NamedTuple):
    format: str = "single_segments"
    mask: MaskConfig = MaskConfig(shares="100/0/0")
    suffix: str | None = ""  # on the names of its token scores; None leaves them out
    pair_task: str = ""  # what the sentence head's scores are called on these pairs


MAIN_PAPER = Paper()
PAPERS = (
    MAIN_PAPER,
    Paper(mask=MaskConfig(shares="80/10/10"), suffix="_801010"),
    Paper(mask=MaskConfig(shares="100/0/0", rate=0.4), suffix="_40"),
    Paper(mask=MaskConfig(shares="100/0/0", unit="word"), suffix="_words"),
    Paper(mask=MaskConfig(shares="100/0/0", unit="span", max_words=10), suffix="_spans"),
    Paper("random_pairs", suffix="_pairs", pair_task="nsp"),
    Paper("swapped_pairs", suffix=None, pair_task="sop"),
)

Answers = dict[str, dict[str, np.ndarray]]  # the network's output for a whole paper
Scripts = dict[Paper, tuple[Batch, Answers]]


class Exam:
    def __init__(self, config: Config, store: Store, network: Network) -> None:
        self.config, self.store, self.network = config, store, network

    def tuning_scores(self, params: Any) -> dict[str, float]:
        """A point of the learning curve: the main paper, on the tuning half."""
        asked = self.store.tune, self.config.exam.rows // 4
        scores = self._mark(self._sit(params, *asked, (MAIN_PAPER,))) | self._references(*asked)
        return {f"tune/{name}": score for name, score in scores.items()}

    def results(self, params: Any) -> dict[str, Any]:
        """Every paper, on the reporting half. A score that this arm or this text cannot have is absent."""
        asked = self.store.report, self.config.exam.rows
        scripts = self._sit(params, *asked, PAPERS)
        details = self._details(*scripts[MAIN_PAPER]) if MAIN_PAPER in scripts else {}
        return {"metrics": self._mark(scripts) | self._references(*asked), **details}

    def starting_scores(self, params: Any) -> dict[str, float]:
        """Both, for a model that has learned something before this run."""
        return self.tuning_scores(params) | {f"before/{k}": x for k, x in self.results(params)["metrics"].items()}

    def _details(self, whole: Batch, every_answer: Answers) -> dict[str, Any]:
        """Accuracy at each position, and the first rows' guesses."""
        if (term := self.config.objective.token) == "rtd":
            return {}
        answers, is_used_BxK = every_answer[term], whole[f"{term}_weights"] > 0
        positions, length = whole["targets"][is_used_BxK], self.config.exam.length
        counts, rights = (np.bincount(positions, x, length) for x in (None, answers["accuracy"][is_used_BxK]))
        accuracy = [float(right / count) if count else None for right, count in zip(rights, counts, strict=True)]
        samples, tokens, ids_BxT = [], self.store.vocabulary.tokens, originals(whole)
        for row in range(min(_SAMPLES, len(ids_BxT)) if term == "mlm" else 0):
            end = min(_SAMPLE_LENGTH, np.count_nonzero(whole["texts"][row]))
            is_shown_K = is_used_BxK[row] & (whole["targets"][row] < end)
            samples.append(
                {
                    "tokens": [tokens[index] for index in ids_BxT[row, :end]],
                    "targets": whole["targets"][row][is_shown_K].tolist(),
                    "guesses": [tokens[int(index)] for index in answers["guess"][row][is_shown_K]],
                }
            )
        return {"by_position": {"accuracy": accuracy, "targets": counts.tolist()}, "samples": samples}

    def _sit(self, params: Any, split: Split, rows: int, papers: tuple[Paper, ...]) -> Scripts:
        """Those of the papers that ask this arm something, and that the text can give."""
        trained, scripts = self.config.objective, {}
        for paper in papers if self.store.has_exam else ():
            objective = ObjectiveConfig(
                token=trained.token,
                sentence=paper.pair_task if paper.pair_task and trained.sentence != "none" else "none",
                span_boundary=trained.span_boundary and paper.mask.unit == "span",
            )
            is_asked = self._asks_tokens(paper) or objective.sentence != "none"
            if is_asked and (whole := self._rows(paper, objective, split, rows)):
                if objective.sentence == "none":
                    whole.pop("sentence_labels", None)  # so that these rows share the single segments' program
                scripts[paper] = whole, self._answers(params, whole)
        return scripts

    def _asks_tokens(self, paper: Paper) -> bool:
        return paper.suffix == "" or (paper.suffix is not None and self.config.objective.token == "mlm")

    def _mark(self, scripts: Scripts) -> dict[str, float]:
        scores = {}
        for paper, (whole, answers) in scripts.items():
            for name, score in means([totals(answers, whole)]).items():
                if name.startswith("sentence_"):
                    scores[name.replace("sentence", paper.pair_task)] = score
                elif name.startswith("boundary_"):
                    scores[name] = score
                elif self._asks_tokens(paper):
                    scores[f"{name}{paper.suffix}"] = score
        if share := scores.pop("rtd_replaced", 0):
            scores["rtd_prior_loss"] = -share * math.log(share) - (1 - share) * math.log(1 - share)
        return scores

    def _answers(self, params: Any, whole: Batch) -> Answers:
        size = self.config.train.batch_size // self.config.train.micro_batches
        parts = jax.device_get(
            [scorer(self.network)(params, spread(own_part(batch))) for batch in _in_batches(whole, size)]
        )
        return jax.tree.map(lambda *x: np.concatenate(x, dtype=np.float64)[: len(whole["ids"])], *parts)

    def _references(self, split: Split, rows: int) -> dict[str, float]:
        """The loss of knowing only the training text's word frequencies, and of knowing nothing."""
        if not self.store.has_exam:
            return {}
        batch = self._rows(MAIN_PAPER, ObjectiveConfig(sentence="none"), split, rows)
        labels, counts = batch["labels"][batch["mlm_weights"] > 0], self.store.counts + 1
        unigram = {"unigram_loss": float(-np.log(counts[labels] / counts.sum()).mean())} if len(labels) else {}
        return unigram | {"uniform_loss": math.log(self.store.vocabulary.size)}

    def _rows(self, paper: Paper, objective: ObjectiveConfig, split: Split, rows: int) -> Batch:
        """Empty if the held-out text cannot give this paper's format."""
        data = DataConfig(length=self.config.exam.length, format=paper.format)
        batcher = Batcher(self.store, split, Config(_SEED, data, paper.mask, objective))
        count = min(rows, batcher.format.rows)
        return batcher.batch_at(np.arange(count), paper.mask.rate) if count else {}


def _in_batches(whole: Batch, size: int) -> list[Batch]:
    """The last batch is filled with rows of zeros. Their answers are cut off again."""
    missing = -len(whole["ids"]) % size
    filled = {name: np.concatenate([x, np.zeros((missing, *x.shape[1:]), x.dtype)]) for name, x in whole.items()}
    return [{name: x[at : at + size] for name, x in filled.items()} for at in range(0, len(filled["ids"]), size)]
