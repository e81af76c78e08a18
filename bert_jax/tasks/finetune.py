"""The `finetune` command."""

import dataclasses
import json
import statistics
import time
from typing import Any

import numpy as np
from etils import epath

from bert_jax.config.schema import INCIDENTAL, flatten
from bert_jax.console import say
from bert_jax.errors import Diverged, UserError
from bert_jax.files import PathLike, to_path, write_record, write_whole
from bert_jax.objectives.task import Head
from bert_jax.pretrained.families import FAMILIES, POOLED_KINDS
from bert_jax.pretrained.load import TUNED_WEIGHTS, load_model
from bert_jax.pretrained.model import Model
from bert_jax.pretrained.tensors import to_safetensors
from bert_jax.tasks.answering import Answers
from bert_jax.tasks.data.examples import content
from bert_jax.tasks.data.load import Dataset, hold_out, load_dataset
from bert_jax.tasks.folder import claim, finished_seeds
from bert_jax.tasks.kinds import answer, make_sheet
from bert_jax.tasks.lessons import Lessons
from bert_jax.tasks.predict import with_texts, write_predictions
from bert_jax.tasks.sheet import Marks
from bert_jax.tasks.tagging import tags_for
from bert_jax.tasks.task import Task
from bert_jax.training.devices import describe_devices, settled
from bert_jax.training.hosts import once
from bert_jax.training.loop import train
from bert_jax.training.workdir import digest, exclusive, recording_failure, require_folder

THRESHOLD_SHARE = 0.1  # of the training questions, set aside to choose when to give no answer


def finetune(
    model: PathLike | Model, task: str | Task, workdir: PathLike, cache_dir: PathLike | None = None, **options: Any
) -> dict[str, Any]:
    """Trains a head for each seed, or resumes, and returns what result.json holds. `options` are fields of `Task`."""
    task = dataclasses.replace(task, **options) if isinstance(task, Task) else Task(task, **options)
    require_folder(to_path(workdir))
    dataset = load_dataset(task.files)
    for note in dataset.notes:
        say(note)
    tuning = Tuning(load_model(model, cache_dir=cache_dir), task, dataset)
    return tuning.run(to_path(workdir), "fine-tuning", keeps_models=True)


class Tuning:
    """One model on one task. Making it encodes the texts, once for all seeds."""

    def __init__(self, start: Model, task: Task, dataset: Dataset, seed_offset: int = 0) -> None:
        self.start, self.task, self.dataset = start, task, dataset
        # Runs are all tuned with the same dropout, whatever they were pre-trained with.
        alike = dataclasses.replace(start.config, dropout=0.1, attention_dropout=0.1) if start.record else start.config
        config = task.config(dataset.kind, alike, start.longest_text, start.trained_length)
        config, length = settled(dataclasses.replace(config, seed=config.seed + seed_offset)), config.data.length
        start.note_length(length)
        encoder = {part: weights for part, weights in start.params.items() if part in ("embeddings", "encoder")}
        head, precision = _fresh_head(start, task, dataset), config.train.precision
        self.model = dataclasses.replace(start, config=config.model, params=encoder, head=head, precision=precision)

        examples, self.set_aside = dataset.train, dataset.train[:0]
        if dataset.kind == "qa" and not all(question.answers for question in examples):
            examples, self.set_aside = hold_out(examples, THRESHOLD_SHARE)
        sheet = make_sheet(examples, self.model, length)
        if (head := sheet.fitted_head()) != self.model.head:
            self.model = dataclasses.replace(self.model, head=head)
            sheet = make_sheet(examples, self.model, length)
        if not len(sheet.inputs.reads):
            raise UserError("The tokenizer finds no tokens in the training texts. Check --text_column.")
        self.lessons = Lessons(sheet, self.model, config.train)
        self.evaluation = make_sheet(dataset.eval, self.model, length)
        self.config = task.with_steps(config, len(self.lessons.packing))

    def run(self, workdir: epath.Path, label: str, keeps_models: bool) -> dict[str, Any]:
        began, first = time.perf_counter(), self.config.seed
        with exclusive(workdir):
            once(self._record_start, workdir, keeps_models)
            runs = once(finished_seeds, workdir)
            with recording_failure(workdir):
                for seed in range(first, first + self.task.seeds):
                    if seed not in runs:
                        runs[seed] = self._run_seed(workdir, seed, label, keeps_models)
            result = self._summary([runs[seed] for seed in sorted(runs)]) | {"seconds": time.perf_counter() - began}
            once(write_record, workdir / "result.json", result)
        return result

    def _record_start(self, workdir: epath.Path, keeps_models: bool) -> None:
        dataset = self.dataset
        record = {
            "config": dataclasses.asdict(self.config),
            "head": json.loads(json.dumps(dataclasses.asdict(self.lessons.sheet.head))),  # tuples become lists
            "task": dataclasses.asdict(self.task.files) | {"pairs": len(content(dataset.train[0])) > 1},
            "data": {
                "fingerprint": dataset.fingerprint,
                "train_rows": len(dataset.train),
                "eval_rows": len(dataset.eval),
            },
            "start": self.start.origin,
        }
        claim(workdir, record | describe_devices(self.config))
        if keeps_models:
            self.model.vocabulary.save(workdir / "tokenizer")

    def _run_seed(self, workdir: epath.Path, seed: int, label: str, keeps_model: bool) -> dict[str, Any]:
        folder, settings, threshold = workdir / f"seed-{seed}", self.config.train, None
        trained, journal = train(
            self.lessons.job(seed, settings.steps), settings, seed, folder, f"{label}, seed {seed}"
        )
        model = dataclasses.replace(self.model, params=self.lessons.whole_weights(trained, settings))
        if not all(np.isfinite(weight).all() for weight in flatten(model.params["task"]).values()):
            raise Diverged("The last step left weights that are not numbers. Try a lower train.learning_rate.")
        if self.set_aside:
            sheet = Answers(self.set_aside, model, self.config.data.length)
            threshold = sheet.best_threshold(answer(sheet, model))
        predictions = answer(self.evaluation, model, threshold)
        marks = Marks({}, {})
        if self.dataset.eval[0][-1] is not None:  # its labels are not hidden
            marks = self.evaluation.mark(predictions)
            marks.metrics.setdefault(self.dataset.metric, 0.0)  # a constant has no correlation, but must count
        answers = {
            json.dumps([row.get(key) for key in ("label", "score", "entities", "answer")]) for row in predictions
        }
        result = {
            "seed": seed,
            **marks._asdict(),
            "collapsed": len(answers) == 1 < len(predictions),
            "threshold": threshold,
            "step": journal.step,
            **journal.counts,
            "training_loss": journal.lines[-1]["train/loss"],
        }

        def keep() -> None:
            if keeps_model:
                write_predictions(folder / "predictions.jsonl", with_texts(self.dataset.eval, predictions))
                write_whole(folder / TUNED_WEIGHTS, to_safetensors(flatten(model.params)))
            write_record(folder / "result.json", result)
            (folder / "checkpoints").rmtree(missing_ok=True)

        once(keep)
        return result

    def _summary(self, runs: list[dict[str, Any]]) -> dict[str, Any]:
        """Scores are means over the seeds. No seed, and no epoch, is ever chosen by its score."""
        cut_short = {"train": self.lessons.sheet.cut_short, "eval": self.evaluation.cut_short}
        notes = list(self.dataset.notes)
        if any(cut_short.values()):
            notes.append(f"{sum(cut_short.values()):,} texts were cut short by data.length={self.config.data.length}.")
        return {
            "kind": self.dataset.kind,
            "metric": self.dataset.metric,
            "metrics": _means([run["metrics"] for run in runs]),
            "classes": {name: _means([run["classes"].get(name, {}) for run in runs]) for name in runs[0]["classes"]},
            "runs": [{key: run[key] for key in ("seed", "metrics", "collapsed", "threshold")} for run in runs],
            **{key: runs[0][key] for key in ("step", "tokens")},
            "epochs": round(runs[0]["epochs"], 6),
            "tokens_per_second": sum(run["tokens"] for run in runs) / sum(run["seconds"] for run in runs),
            "learning_rate": self.config.train.learning_rate,
            "padding": self.lessons.padding,
            "rows": {"train": len(self.dataset.train), "eval": len(self.dataset.eval)},
            "unusable": {"train": self.dataset.unusable_train, "eval": self.dataset.unusable_eval},
            "cut_short": cut_short,
            "fingerprint": fingerprint(self.task, self.dataset),
            "notes": notes,
        }


def fingerprint(task: Task, dataset: Dataset) -> str:
    """Of the examples and of what the user chose, which arms must share to be compared."""
    settings = {name: value for name, value in sorted(task.settings.items()) if name not in INCIDENTAL}
    return digest(json.dumps([dataset.fingerprint, task.frozen, task.layers, settings]).encode())


def _fresh_head(start: Model, task: Task, dataset: Dataset) -> Head:
    """Never a pooler from pre-training, which only arms with a sentence loss would have."""
    kind, is_pooled = dataset.kind, dataset.kind in POOLED_KINDS
    labels = tags_for(dataset.labels) if kind == "tag" else dataset.labels
    if task.frozen:  # [CLS] means something only after a sentence loss or fine-tuning, so this pools the mean
        layers = start.check_layers(task.layers or range(max(1, start.depth - 3), start.depth + 1))
        return Head(kind, labels, "tanh", is_pooled, layers)
    return Head(kind, labels, FAMILIES[start.family].hidden(kind), is_pooled and start.config.block == "cbow")


def _means(rows: list[dict[str, float]]) -> dict[str, float]:
    """A score that is undefined for a seed, as a correlation with a constant is, counts as 0 and not as absent."""
    names = dict.fromkeys(name for row in rows for name in row)
    return {name: statistics.fmean(row.get(name, 0.0) for row in rows) for name in names}
