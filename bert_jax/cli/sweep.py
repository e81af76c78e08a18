"""`sweep` and `report`."""

from typing import Any

from absl import flags

import bert_jax
from bert_jax.cli.command import CACHE_DIR, CONFIG, WORKDIR, Command, Flag, Outcome
from bert_jax.config.schema import FIELDS
from bert_jax.errors import UserError

_PRIMARY = (
    Flag("metric", "the score that answers the question: mlm_loss, TASK, TASK/METRIC or tasks/mean"),
    Flag("margin", "arms within it are equivalent; 0.01 is one point of accuracy", flags.DEFINE_float),
)
_OPTIONS = (  # each has its name in the library too
    Flag("experiment", "a shipped experiment, such as mask_rate, or a Python file"),
    Flag("seeds", "runs of each arm; 3 unless the experiment says otherwise", flags.DEFINE_integer),
    CONFIG,
    Flag("model", "a run or a published model that every arm goes on from"),
    Flag("tasks", "instead of the experiment's: sst2,wnut17:frozen,blimp:200,classify=my.csv", flags.DEFINE_list),
    Flag("task_data", "the folder that holds the published sets' folders"),
    Flag("task_seeds", "fine-tunings of each run on each task, which are averaged", flags.DEFINE_integer),
    Flag("task_settings", "for all tasks or for one: train.epochs=2,sst2/train.epochs=1", flags.DEFINE_list, []),
    *_PRIMARY,
    Flag("equal_flops", "give each arm the steps that match the baseline's FLOPs", flags.DEFINE_boolean),
    Flag("learning_rates", "A,B,C: pick each arm's rate from these, by trial runs", flags.DEFINE_list),
    Flag("shard", "i/n: do only part i, counted from 0, while n - 1 other workers do the rest", default="0/1"),
    Flag("devices_per_run", "GPUs for each run; by default one for a small run, else all", flags.DEFINE_integer),
    Flag("dry_run", "check everything and list the runs, but train nothing", flags.DEFINE_boolean, False),
    CACHE_DIR,
)


def _assignments(flag: str, given: list[str], example: str) -> dict[str, str]:
    found = {}
    for text in given:
        name, _, value = text.removeprefix("config.").partition("=")
        if not value or name in found:
            raise UserError(f"--{flag}={text}: give each field once, as in --{flag}={example}.")
        found[name] = value
    return found


def parse_vary(given: list[str]) -> dict[str, list[str]]:
    axes = _assignments("vary", given, "mask.rate=0.15,0.4")
    return {name: [value.strip() for value in values.split(",")] for name, values in axes.items()}


def parse_task_settings(given: list[str]) -> dict[str, str]:
    return _assignments("task_settings", given, "train.epochs=2,data.length=64")


def _sweep(given: Any, settings: dict[str, Any], _: list[str]) -> Outcome:
    vary = parse_vary(given.vary)
    options = {flag.name: given[flag.name].value for flag in _OPTIONS}
    options["task_settings"] = parse_task_settings(given.task_settings)
    result = bert_jax.sweep(given.workdir, settings=settings, vary=vary, **options)
    return Outcome(result.to_json(), result.text, status=int(not given.dry_run and bool(result.failures)))


def _report(given: Any, _: dict[str, Any], folders: list[str]) -> Outcome:
    report = bert_jax.report(*folders, out=given.out, allow=given.allow, metric=given.metric, margin=given.margin)
    return Outcome(report.to_json(), report.text)


SWEEP = Command(
    "train every arm of an experiment with several seeds, and compare them",
    (
        WORKDIR,
        Flag(
            "vary", "FIELD=A,B: an arm for each value, A the baseline; repeat for a grid", flags.DEFINE_multi_string, []
        ),
        *_OPTIONS,
    ),
    _sweep,
    FIELDS,
)
REPORT = Command(
    "compare the runs of a sweep, or several runs",
    (
        Flag("out", "folder for the report's files; by default the sweep's own"),
        Flag(
            "allow", "a field, `data` or tasks/NAME in which runs may differ; repeatable", flags.DEFINE_multi_string, []
        ),
        *_PRIMARY,
    ),
    _report,
    arguments="FOLDER...",
)
