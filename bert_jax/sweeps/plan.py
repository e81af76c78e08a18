"""A request as a checked plan. Whatever could be refused is refused here, before anything trains or is written."""

import dataclasses
import hashlib
import itertools
import re
from dataclasses import dataclass
from typing import Any

from etils import epath

from bert_jax.batches.batcher import Batcher
from bert_jax.config.schema import DURATION, differences, flatten
from bert_jax.errors import UserError
from bert_jax.files import PathLike, read_record, to_path
from bert_jax.pretraining.cost import flops_per_row
from bert_jax.pretraining.inputs import notices, prepare_together, training_batcher
from bert_jax.pretraining.start import config_from, load_start
from bert_jax.reports.runs import is_number
from bert_jax.sweeps.column import Column
from bert_jax.sweeps.experiment import MOST_RUNS, Arm, plan_arms
from bert_jax.sweeps.primary import declared_metric
from bert_jax.sweeps.rates import TRIAL_SEED, parse_rates, with_training
from bert_jax.sweeps.request import Request
from bert_jax.sweeps.tasks import load_columns
from bert_jax.text.held_out import DOCUMENTS_TO_SPARE_ONE
from bert_jax.text.sources import require_outside
from bert_jax.training.devices import for_these_devices, natural_precision, set_up_jax
from bert_jax.training.hosts import once

_MOST_STEPS = 10**8


@dataclass(frozen=True)
class Member:
    """An arm, as it takes part in a pre-training."""

    name: str
    folder: epath.Path
    columns: list[Column]


@dataclass(frozen=True)
class Training:
    """One way to pre-train, with the arms that share it because they differ only in their tasks."""

    batcher: Batcher
    members: list[Member]  # the first one's folder has the checkpoints and the trials


@dataclass(frozen=True)
class Plan:
    trainings: list[Training]
    seeds: list[int]
    rates: list[float]  # to pick from, if any
    record: dict[str, Any]  # for sweep.json
    notices: list[str]


def make_plan(request: Request) -> Plan:
    experiment = request.load_experiment()

    def choice(name: str) -> Any:
        return getattr(experiment if getattr(request, name) is None else request, name)

    config = request.config or experiment.config
    if request.model:
        config = config_from(request.model, request.settings, request.config, request.cache_dir)
    arms = plan_arms(experiment, config, request.settings, request.vary)
    rates, margin, equal_flops = parse_rates(choice("learning_rates")), choice("margin"), bool(choice("equal_flops"))
    seeds = _seeds(arms, choice("seeds"), len(rates))
    if margin is not None and not (is_number(margin) and margin > 0):
        raise UserError(f"--margin={margin} must be above 0, in the metric's units: 0.01 is one point of accuracy.")
    varied = {name for arm in arms for name in arm.settings}
    if rates and "train.learning_rate" in {*varied, *request.settings}:
        raise UserError("--learning_rates picks train.learning_rate for each arm, so do not also set or vary that.")
    if equal_flops and varied & DURATION:
        raise UserError("--equal_flops sets each arm's steps, so do not also vary train.steps or train.epochs.")
    for source in {arm.config.data.source for arm in arms}:
        require_outside(source, to_path(request.workdir))
    set_up_jax(request.cache_dir)
    folders = [to_path(request.workdir) / name for name in _folder_names(arms)]
    arms, precision_notice = _for_these_devices(arms, folders)

    columns, absent, task_notices = load_columns(request, experiment)
    if any(arm.task_fields for arm in arms) and not absent and all(column.is_probe for column in columns):
        raise UserError("These arms differ in how a task is trained, and there is none. List some with --tasks.")
    metric, metric_notice = declared_metric(request, experiment, columns, absent)
    batchers = _batchers(arms, request.cache_dir)
    batchers = _with_equal_flops(arms, batchers) if equal_flops else batchers
    if rates and not all(batcher.store.has_exam for batcher in batchers):
        raise UserError("--learning_rates needs held-out text to pick on. Add documents, or raise data.held_out.")
    if not (columns or absent or any(x.store.has_exam or not x.config.data.held_out for x in batchers)):
        raise UserError(
            f"Nothing could compare these arms: there are no --tasks, and an exam needs {DOCUMENTS_TO_SPARE_ONE} "
            "documents or more. Add tasks or documents."
        )
    trainings = _trainings(arms, batchers, folders, columns)

    record = {
        "name": request.experiment if isinstance(request.experiment, str) else "",
        "question": experiment.question,
        "command": request.command(len(seeds)),
        "seeds": seeds,
        "planned_seeds": seeds,
        "planned_tasks": [task.name for task in (*(column.task for column in columns), *absent)],
        "metric": metric,
        "margin": margin,
        "tasks": [{"name": column.name, "metric": column.data.metric} for column in columns],
        "equal_flops": equal_flops,
        "citation": experiment.citation,
        "published": {name: dict(figures) for name, figures in experiment.published.items()},
        "varied": _varied(arms, ["train.steps"] * equal_flops + ["train.learning_rate"] * bool(rates)),
        "arms": [
            {"name": a.name, "folder": f.name, "settings": a.settings} for a, f in zip(arms, folders, strict=True)
        ],
    }
    said = [*itertools.chain.from_iterable(map(notices, batchers)), *task_notices, metric_notice, precision_notice]
    return Plan(trainings, seeds, rates, record, list(dict.fromkeys(filter(None, said))))


def step_flops(batcher: Batcher) -> int:
    return batcher.config.train.batch_size * flops_per_row(batcher.config, batcher.vocabulary.size)


def _seeds(arms: list[Arm], count: int, trials: int) -> list[int]:
    if count < 1 or (count + trials) * len(arms) > MOST_RUNS:
        raise UserError(f"--seeds={count} with {len(arms)} arms must give between 1 and {MOST_RUNS:,} runs.")
    if (first := arms[0].config.seed) + count > TRIAL_SEED:
        raise UserError(f"A sweep's seeds must stay below {TRIAL_SEED}. Lower --config.seed.")
    return list(range(first, first + count))


def _for_these_devices(arms: list[Arm], folders: list[epath.Path]) -> tuple[list[Arm], str]:
    """`auto` keeps the precision that the sweep began in, on whatever devices. Gives a notice if that matters."""
    free = [folder for arm, folder in zip(arms, folders, strict=True) if arm.config.train.precision == "auto"]
    begun = once(_precision_in, free)
    notice = f"This sweep began in {begun}, so train.precision=auto keeps to that on these devices too."
    settled = [arm._replace(config=for_these_devices(arm.config, begun)) for arm in arms]
    return settled, notice * (begun not in ("", natural_precision()))


def _precision_in(arms: list[epath.Path]) -> str:
    patterns = "seed-*/config.json", "trials/*/config.json"
    paths = (path for arm in arms if arm.exists() for pattern in patterns for path in arm.glob(pattern))
    return next((flatten(read_record(path)).get("config.train.precision", "") for path in paths), "")


def _batchers(arms: list[Arm], cache_dir: PathLike | None) -> list[Batcher]:
    """Prepares each distinct text once."""
    texts = [dataclasses.replace(arm.config.data, length=0, format="", short_rows=0) for arm in arms]
    stores = {text: prepare_together(text, cache_dir) for text in dict.fromkeys(texts)}
    return [training_batcher(arm.config, stores[text]) for arm, text in zip(arms, texts, strict=True)]


def _with_equal_flops(arms: list[Arm], batchers: list[Batcher]) -> list[Batcher]:
    budget = batchers[0].config.train.steps * step_flops(batchers[0])
    steps = [round(budget / step_flops(batcher)) for batcher in batchers]
    for arm, count in zip(arms, steps, strict=True):
        if not 0 < count <= _MOST_STEPS:
            raise UserError(f"The baseline's FLOPs buy the arm '{arm.name}' {count:,} steps. Change train.steps.")
    return [with_training(batcher, steps=count, epochs=0.0) for batcher, count in zip(batchers, steps, strict=True)]


def _trainings(
    arms: list[Arm], batchers: list[Batcher], folders: list[epath.Path], columns: list[Column]
) -> list[Training]:
    """Refuses two arms that would be the same run."""
    trainings: dict[tuple, Training] = {}
    seen: dict[tuple, str] = {}
    varies_copies = len({arm.config.mask.copies for arm in arms}) > 1
    hint = " Static masks differ only after as many epochs as there are copies." * varies_copies
    shortest = min(map(_trained_length, arms, batchers))
    columns = [column.at_one_length(batchers[0].config.model, shortest) for column in columns]
    for arm, batcher, folder in zip(arms, batchers, folders, strict=True):
        config, train = dataclasses.asdict(batcher.config), batcher.config.train
        if batcher.config.mask.copies * batcher.format.rows >= train.steps * train.batch_size:
            config["mask"]["copies"] = 0
        way = batcher.store.fingerprint, *differences({}, config).items()
        if (twin := seen.setdefault((way, *arm.task_fields.items()), arm.name)) != arm.name:
            raise UserError(f"Arms '{twin}' and '{arm.name}' would be the same run. Drop or change one.{hint}")
        member = Member(arm.name, folder, [])
        for column in columns:
            try:
                member.columns.append(column.for_arm(arm.task_fields, batcher))
            except UserError as error:
                raise UserError(f"Arm '{arm.name}', task {column.name}: {error}") from None
        trainings.setdefault(way, Training(batcher, [])).members.append(member)
    for training in trainings.values():  # the arms may have been listed in another order before
        training.members.sort(key=lambda member: not once(_has_trained, member.folder))
    return list(trainings.values())


def _has_trained(arm: epath.Path) -> bool:
    return arm.exists() and ((arm / "trials").exists() or any(arm.glob("seed-*/checkpoints")))


def _trained_length(arm: Arm, batcher: Batcher) -> int:
    """That its runs will have. Refuses a starting model that does not fit the arm."""
    try:
        start = load_start(batcher)
    except UserError as error:
        raise UserError(f"Arm '{arm.name}': {error}") from None
    return max(batcher.config.data.length, start.trained_length if start else 0)


def _varied(arms: list[Arm], chosen_for_them: list[str]) -> list[str]:
    """The settings that the arms name, and those that follow from them, such as the format from the sentence loss."""
    baseline = dataclasses.asdict(arms[0].config)
    derived = [differences(baseline, dataclasses.asdict(arm.config)) for arm in arms]
    return list(dict.fromkeys(itertools.chain(*(arm.settings for arm in arms), *derived, chosen_for_them)))


def _folder_names(arms: list[Arm]) -> list[str]:
    """Safe on any file system, and distinct even on one that ignores case."""
    names: dict[str, None] = {}
    for arm in arms:
        name = re.sub(r"[^\w.=]+", "-", arm.name.lower()).strip("-.")
        if not name or name in names or len(name) > 60:
            name = f"{name[:50]}-{hashlib.sha256(arm.name.encode()).hexdigest()[:8]}".lstrip("-")
        names[name] = None
    return list(names)
