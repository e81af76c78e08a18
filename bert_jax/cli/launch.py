"""`launch`. Its input is a command line, so it is here that the command is read and planned before it is sent."""

import contextlib
import dataclasses
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from absl import flags

from bert_jax.cli.command import CONFIG, Command, Flag, Outcome, printable
from bert_jax.cli.sweep import parse_task_settings, parse_vary
from bert_jax.config.presets import load_config
from bert_jax.config.resolve import parse, resolve
from bert_jax.config.schema import flatten
from bert_jax.errors import UserError, suggest
from bert_jax.launchers.job import Job, Launched

_USAGE = "tpu|slurm -- COMMAND...  or  tpu status|logs|stop|delete"


def launch(where: str, command: Sequence[str], **options: Any) -> Launched:
    """`where` is "tpu" or "slurm", `command` is the words after `bert-jax`, and `options` are the flags of `launch`."""
    from bert_jax.launchers import bundle, slurm, tpu, tpu_flags

    kinds: dict[str, Any] = {"tpu": tpu_flags.Tpu, "slurm": slurm.Slurm}
    if where not in kinds or not command or isinstance(command, str):
        raise UserError(f"Usage: bert-jax launch [FLAGS] {_USAGE}")
    known = [field.name for field in dataclasses.fields(kinds[where])]
    if foreign := [name for name in options if name not in known]:
        raise UserError(f"launch {where} has no flag --{foreign[0]}. See bert-jax launch --help.")
    place = kinds[where](**options)
    if where == "slurm":
        return slurm.submit(_read(command), place)
    if command[0] in tpu.ACTIONS:
        if command[1:]:
            raise UserError(f"launch tpu {command[0]} takes no command. Leave out '{command[1]}' and what follows.")
        return tpu.act(command[0], place)
    job, files = bundle.with_own_files(_read(command, tpu.ACTIONS), place.include)
    _rehearse(job, files)
    return tpu.start(job, files, place)


def _read(command: Sequence[str], actions: Sequence[str] = ()) -> Job:
    """Refuses all that can be refused without the data, the model or the devices."""
    from bert_jax.cli.main import COMMANDS, parse_flags
    from bert_jax.text.shares import parse_shard

    name, *rest = words = [str(word) for word in command]
    if name not in (known := [name for name in COMMANDS if name != "launch"]):
        raise UserError(f"'{name}' is not a command to launch. {suggest(name, [*known, *actions])}")
    values, _ = parse_flags(COMMANDS[name], words)
    given = {flag.name: values[flag.name].value for flag in COMMANDS[name].flags if values[flag.name].present}
    if given.get("dry_run"):
        raise UserError("This --dry_run would be launched. Put it before the `--`, or run the command here.")
    if "shard" in given:
        parse_shard(values.shard)
    texts = {field: values[f"config.{field}"] for field in COMMANDS[name].settings}
    settings = {field: parse(field, flag.value) for field, flag in texts.items() if flag.present}
    job = Job(tuple(words[:-1] if rest[-1:] == ["--"] else words), given, [settings])
    if name == "sweep":
        return _planned(job, settings)
    if name == "finetune":
        _check_tasks([values.task])
    if CONFIG in COMMANDS[name].flags:
        config = load_config(given.get("config") or "mini", settings)
        if not given.get("model"):  # which would decide the architecture
            resolve(config)
        job = job._replace(settings=[flatten(config.to_dict())])
    return job


def _planned(job: Job, settings: Mapping[str, Any]) -> Job:
    """Counts a sweep's runs from its arms. The sweep's own --dry_run would prepare the corpus, on a login node."""
    from bert_jax.sweeps.experiment import MOST_RUNS, plan_arms
    from bert_jax.sweeps.request import Request

    given = job.flags
    vary = parse_vary(given.get("vary", []))
    for name, value in parse_task_settings(given.get("task_settings", [])).items():
        parse(name.rpartition("/")[2], value)
    experiment = Request(given["workdir"], given.get("experiment"), vary=vary).load_experiment()
    config = given.get("config") or experiment.config
    if given.get("model") and not load_config(config).data.source:  # a run that it goes on from names its own text
        config = load_config(config, {"data.source": "builtin:stories"})
    arms = plan_arms(experiment, config, settings, vary)
    seeds, rates, tasks = (given.get(name, getattr(experiment, name)) for name in ("seeds", "learning_rates", "tasks"))
    if not 0 < seeds * len(arms) <= MOST_RUNS:
        raise UserError(f"--seeds={seeds} with {len(arms)} arms must give between 1 and {MOST_RUNS:,} runs.")
    _check_tasks([text.strip().partition("=")[0].partition(":")[0] for text in given.get("tasks", [])])
    files = [{"tasks": task.partition("=")[2]} if isinstance(task, str) else vars(task.files) for task in tasks]
    configs = [flatten(dataclasses.asdict(config)) for config in dict.fromkeys(arm.config for arm in arms)]
    return job._replace(settings=[*configs, *files], runs=len(configs) * (1 if rates else seeds))


def _check_tasks(names: Sequence[str]) -> None:
    from bert_jax.tasks.data.presets import OWN_FILES, PRESETS, find_preset

    for name in (name for name in names if name not in PRESETS | OWN_FILES):
        from bert_jax.probes.run import PROBES  # only now, for it imports JAX

        if name not in PROBES:
            find_preset(name)


def _rehearse(job: Job, files: Mapping[str, bytes]) -> None:
    """Reads the command again in a folder that holds only what the workers will get."""
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for name, content in files.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_bytes(content)
        try:
            _read(job.words)
        except UserError as error:
            raise UserError(f"The workers would lack a file. Name it with --include=FILE. {error}") from None


def _launch(given: Any, _: dict[str, Any], arguments: list[str]) -> Outcome:
    options = {flag.name: given[flag.name].value for flag in LAUNCH.flags if given[flag.name].present}
    data, text, status = launch(arguments[0], arguments[1:], **options)
    return Outcome(data, text if given.dry_run else "\n".join(map(printable, text.split("\n"))), status)


_INTEGER, _SWITCH, _MANY = flags.DEFINE_integer, flags.DEFINE_boolean, flags.DEFINE_multi_string
LAUNCH = Command(
    "run a command on Cloud TPU slices or a Slurm cluster",
    (
        Flag("dry_run", "print what would run, and run nothing", _SWITCH),
        Flag("retries", "most restarts after a pre-emption; tpu: waits, as --foreground; slurm: 50", _INTEGER),
        Flag("name", "tpu: of the slice, which is created unless it exists"),
        Flag("zone", "tpu: such as us-west4-a"),
        Flag("type", "tpu: such as v5litepod-16"),
        Flag("project", "tpu: by default gcloud's own"),
        Flag("spot", "tpu: cheaper, and may be pre-empted", _SWITCH),
        Flag("runtime", "tpu: the software version; by default the one for --type"),
        Flag("slices", "tpu: spread a sweep over NAME-0, NAME-1, ...", _INTEGER),
        Flag("foreground", "tpu: show the log until the command ends, and exit with its status", _SWITCH),
        Flag("delete", "tpu: wait, and then delete the slice if launch created it", _SWITCH),
        Flag("include", "tpu: another file that the config or the experiment reads; repeatable", _MANY),
        Flag("env", "tpu: NAME=VALUE for the workers; repeatable", _MANY),
        Flag("create_flag", "tpu: for gcloud's create, as in --create_flag=--reserved; repeatable", _MANY),
        Flag("ssh_flag", "tpu: for gcloud's ssh and scp, as in --ssh_flag=--internal-ip; repeatable", _MANY),
        Flag("poll_seconds", "tpu: between looks at the slice; 30", flags.DEFINE_float),
        Flag("worker", "tpu logs: a worker's number; by default all"),
        Flag("lines", "tpu logs: of each worker; 50", _INTEGER),
        Flag("nodes", "slurm: for each run; 1", _INTEGER),
        Flag("gpus", "slurm: on each node, such as 8, a100:8 or 0; 1"),
        Flag("cpus", "slurm: for each GPU; 8", _INTEGER),
        Flag("time", "slurm: the limit, such as 12:00:00; a run that meets it saves and is requeued"),
        Flag("grace", "slurm: seconds before the limit at which the run is told to save; 120", _INTEGER),
        Flag("partition", "slurm: by default the cluster's own"),
        Flag("array", "slurm: a task for each run of a sweep, and a report job after them", _SWITCH),
        Flag("shards", "slurm: tasks in the array, instead of one a run; `prepare` needs it", _INTEGER),
        Flag("at_once", "slurm: most tasks of the array that run together", _INTEGER),
        Flag("sbatch_flag", "slurm: for every sbatch, as in --sbatch_flag=--mem=64G; repeatable", _MANY),
        Flag("report_flag", "slurm: for the report's sbatch, as in --report_flag=--partition=cpu; repeatable", _MANY),
    ),
    _launch,
    arguments=_USAGE,
)
