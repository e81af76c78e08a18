"""From `--tasks` or an experiment's list to columns: names them, finds their files and reads them."""

import dataclasses
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from bert_jax.config.schema import DURATION
from bert_jax.errors import UserError, suggest
from bert_jax.files import to_path
from bert_jax.probes.run import PROBES, find_probe_data, load_probe
from bert_jax.sweeps.column import Column
from bert_jax.sweeps.experiment import Experiment
from bert_jax.sweeps.request import Request
from bert_jax.tasks.data.load import find_data, load_dataset
from bert_jax.tasks.data.presets import OWN_FILES, PRESETS
from bert_jax.tasks.task import Task

PUBLISHED: dict[str, Any] = PRESETS | PROBES  # each has a headline `metric` and an `origin`


def load_columns(request: Request, experiment: Experiment) -> tuple[list[Column], list[Task], list[str]]:
    """The columns, the experiment's own tasks that are left out for want of their files, and notices."""
    listed = experiment.tasks if request.tasks is None else request.tasks
    if isinstance(listed, str | Task):
        raise UserError('tasks takes a list, such as ["sst2"].')
    tasks = [_with_flags(_named(_parse(task) if isinstance(task, str) else task), request) for task in listed]
    names = [task.name.lower() for task in tasks]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise UserError(f"Two tasks are called {repeated[0]}. List each once, or give one a name: Task(name=...).")
    tuned = [task.name for task in tasks if task.task not in PROBES]
    for scope in filter(None, (name.rpartition("/")[0] for name in request.task_settings)):
        if scope not in tuned:
            raise UserError(f"--task_settings: this sweep fine-tunes no task called {scope!r}. {suggest(scope, tuned)}")
    given = [name for name in ("task_data", "task_seeds", "task_settings") if getattr(request, name)]
    if given and not tasks:
        raise UserError(f"--{given[0]} means nothing, for this sweep has no tasks. List some with --tasks.")
    root = os.fspath(request.task_data or "")
    if root and not to_path(root).is_dir():
        raise UserError(f"--task_data: {root} is not a folder. Name the one that holds the sets' folders.")

    columns, absent, notices = [], [], []
    for task in tasks:
        try:
            task = _with_files(task, root)
        except UserError as error:
            if request.tasks is not None or task.task in OWN_FILES:
                raise
            absent.append(task)
            notices += [f"The column {task.name} is left out. {error}"] * bool(root)
        else:
            with _in_a_sweeps_words():
                columns.append(_load(task))
            notices += [f"{task.name}: {note}" for note in columns[-1].data.notes]
    if absent and not root:
        origins = dict.fromkeys(PUBLISHED[task.task].origin for task in absent)
        notices.append(
            f"With no --task_data, these columns are left out: {', '.join(task.name for task in absent)}. "
            f"Get the sets from {' and '.join(origins)} and unpack them in one folder."
        )
    return columns, absent, notices


def _parse(text: str) -> Task:
    """TASK[:frozen][=PATH] or PROBE[:LIMIT][=PATH]"""
    head, _, path = text.strip().partition("=")
    name, _, mode = head.partition(":")
    if name in PROBES and re.fullmatch(r"[1-9][0-9]{0,8}", mode):
        return Task(name, data=path, name=f"{name}_{mode}", limit=int(mode))
    if mode not in ("", "frozen"):
        raise UserError(
            f"--tasks: write {text!r} as TASK, TASK:frozen or PROBE:LIMIT (blimp:200), with any =PATH last."
        )
    return Task(name, data=path, frozen=bool(mode))


def _named(task: Task) -> Task:
    """A published set goes by its own name, and the user's files by theirs."""
    known = [*PUBLISHED, *OWN_FILES]
    if task.task not in known:
        own = f"For your own rows, write KIND={task.task}, with one of {', '.join(OWN_FILES)} as the KIND."
        hint = own if re.search(r"[./]", task.task) else suggest(task.task.lower(), known)
        raise UserError(f"--tasks: no task or probe is called {task.task!r}. {hint}")
    files = str(task.data or task.train)
    if task.task in OWN_FILES and not files:
        raise UserError(f"--tasks: {task.task} needs your files, as in {task.task}=my/rows.csv.")
    if task.task in PROBES and task != Task(task.task, data=task.data, name=task.name, limit=task.limit):
        raise UserError(f"--tasks: {task.task} is a probe, and takes only its data, a name and a limit.")
    stem = re.sub(r"\W+", "_", to_path(files).name.partition(".")[0])[:50] if task.task in OWN_FILES else ""
    name = task.name or (stem or task.task) + "_frozen" * task.frozen
    if not re.fullmatch(r"\w[\w-]{0,59}", name) or name == "tasks":
        raise UserError(f"A task cannot be called {name!r}. Use up to 60 letters, digits, _ and -, and not `tasks`.")
    return dataclasses.replace(task, name=name)


def _with_flags(task: Task, request: Request) -> Task:
    if task.task in PROBES:
        return task
    settings, flags = task.settings, [(*name.rpartition("/")[::2], x) for name, x in request.task_settings.items()]
    for scope in ("", task.name):  # what is said of every task, then of this one
        given = {name: x for whose, name, x in flags if whose == scope}
        kept = {name: x for name, x in settings.items() if not (name in DURATION and DURATION & given.keys())}
        settings = kept | given
    seeds = task.seeds if request.task_seeds is None else request.task_seeds
    return dataclasses.replace(task, seeds=seeds, settings=settings)


def _with_files(task: Task, root: str) -> Task:
    if task.data or task.train:
        return task
    find = find_probe_data if task.task in PROBES else find_data
    return dataclasses.replace(task, data=find(task.task, root))


@contextmanager
def _in_a_sweeps_words() -> Iterator[None]:
    """The readers' messages name the flags of `finetune` and `probe`."""
    try:
        yield
    except UserError as error:
        message = str(error).replace("--data:", "--tasks:")
        if flag := re.search(r"--((?:text|pair|label)_column|train|eval)\b", message):
            message += f" A sweep has no {flag[0]}: change the file, or list Task({flag[1]}=...) in an experiment."
        raise UserError(message) from error


def _load(task: Task) -> Column:
    if task.task in PROBES:
        return Column(task, load_probe(task.task, os.fspath(task.data), limit=task.limit))
    dataset = load_dataset(task.files)
    if dataset.eval[0][-1] is None:
        raise UserError(f"The evaluation rows of {task.name} have no labels, so it has no score. Name rows that do.")
    return Column(task, dataset)
