"""`sweep` and `report`."""

from typing import Any

from absl import flags

import bert_jax
from bert_jax.cli.command import CACHE_DIR, CONFIG, WORKDIR, Command, Flag, Outcome
from bert_jax.config.schema import FIELDS
from bert_jax.errors import UserError


def _sweep(given: Any, settings: dict[str, Any], _: list[str]) -> Outcome:
    vary: dict[str, list[str]] = {}
    for axis in given.vary:
        name, _equals, values = axis.removeprefix("config.").partition("=")
        if not values or name in vary:
            raise UserError(f"--vary={axis}: give each field once, with its values, as in --vary=mask.rate=0.15,0.4.")
        vary[name] = [value.strip() for value in values.split(",")]
    report = bert_jax.sweep(given.workdir, given.experiment, given.config, settings, vary, given.seeds, given.cache_dir)
    data = report.to_json()
    return Outcome(data, report.text, status=int(any(arm["failed"] for arm in data["arms"])))


def _report(given: Any, _: dict[str, Any], folders: list[str]) -> Outcome:
    report = bert_jax.report(*folders, out=given.out, allow=given.allow)
    return Outcome(report.to_json(), report.text)


SWEEP = Command(
    "train every arm of an experiment with several seeds, and compare them",
    (
        WORKDIR,
        Flag("experiment", "a shipped experiment, such as mask_rate, or a Python file"),
        Flag(
            "vary", "FIELD=A,B: an arm for each value, A the baseline; repeat for a grid", flags.DEFINE_multi_string, []
        ),
        Flag("seeds", "runs of each arm; 3 unless the experiment says otherwise", flags.DEFINE_integer),
        CONFIG,
        CACHE_DIR,
    ),
    _sweep,
    FIELDS,
)
REPORT = Command(
    "compare the runs of a sweep, or several runs",
    (
        Flag("out", "folder for the report's files; by default the sweep's own"),
        Flag("allow", "a field, or `data`, in which the runs may differ; repeatable", flags.DEFINE_multi_string, []),
    ),
    _report,
    arguments="FOLDER...",
)
