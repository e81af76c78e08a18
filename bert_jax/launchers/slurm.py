"""`launch slurm`: one job, or an array with a task for each run and a report job after it."""

import os
import re
import shlex
import sys
from collections.abc import Sequence
from dataclasses import dataclass

from bert_jax.config.presets import declarations
from bert_jax.errors import UserError
from bert_jax.launchers.job import Job, Launched, ToolFailed, call, identity, python_line

_EARLY = 60  # Slurm may send its signal this many seconds sooner than asked
_SECONDS_TO_ANSWER = 300


@dataclass(frozen=True)
class Slurm:
    """The flags of `launch slurm`."""

    nodes: int = 1
    gpus: str = "1"
    cpus: int = 8
    time: str = ""
    partition: str = ""
    grace: int = 120
    retries: int = 50
    array: bool = False
    shards: int = 0
    at_once: int = 0
    sbatch_flag: Sequence[str] = ()
    report_flag: Sequence[str] = ()
    dry_run: bool = False

    def __post_init__(self) -> None:
        for name, least in {"nodes": 1, "cpus": 1, "grace": 1, "retries": 0, "shards": 0, "at_once": 0}.items():
            if getattr(self, name) < least:
                raise UserError(f"--{name} must be at least {least}.")
        if not re.fullmatch(r"([\w.-]+:)?[0-9]{1,4}", str(self.gpus)):
            raise UserError(f"--gpus={self.gpus}: give the number on each node, or a kind and a number, as in a100:8.")
        if self.time and _seconds(self.time) <= self.grace + _EARLY:
            raise UserError(
                f"--time={self.time} leaves no time to train: the run is told to stop up to {self.grace + _EARLY} "
                "seconds before the limit. Raise --time, or lower --grace."
            )
        if (self.shards or self.at_once or self.report_flag) and not self.array:
            raise UserError("--shards, --at_once and --report_flag are for an array. Add --array.")
        if wrong := [flag for flag in (*self.sbatch_flag, *self.report_flag) if not flag.startswith("--")]:
            raise UserError(f"'{wrong[0]}' is not a long option of sbatch. Write it as in --sbatch_flag=--mem=64G.")


def submit(job: Job, slurm: Slurm) -> Launched:
    if slurm.array:
        job.require_divisible("--array", "sweep", "prepare")
        if job.words[0] == "prepare" and not slurm.shards:
            raise UserError("An array for `prepare` needs --shards, the number of its tasks.")
        job = job._replace(runs=slurm.shards or job.runs)
    name = f"bert-jax-{job.words[0]}-{identity(os.getcwd(), job.words)}"
    asking = ["squeue", "--me", "--noheader", f"--name={name}", "--format=%F"]
    training = _training_line(job, slurm, name)
    if slurm.dry_run:
        lines = [asking, training, *([_report_line(job, slurm, name, "ARRAY_ID")] if slurm.array else [])]
        return Launched({"commands": lines}, "\n".join(map(shlex.join, lines)))
    if ids := sorted(set(call(asking, _SECONDS_TO_ANSWER).split()), key=int):
        return _submitted("This command is already in the queue, so it was not submitted again.", name, ids)
    ids = [_job_id(training)]
    if not slurm.array:
        return _submitted(f"Submitted job {ids[0]}.", name, ids)
    try:
        ids.append(_job_id(_report_line(job, slurm, name, ids[0])))
    except ToolFailed as error:
        raise UserError(
            f"{error}\nArray {ids[0]} is queued, without its report job. When it ends, run "
            f"`bert-jax {shlex.join(_report(job))}`; or `scancel {ids[0]}`, and launch with a --report_flag that suits."
        ) from None
    return _submitted(f"Submitted array {ids[0]} of {job.runs:,} tasks, and job {ids[1]} to follow it.", name, ids)


def _training_line(job: Job, slurm: Slurm, name: str) -> list[str]:
    """On one node, one process drives every GPU. Across nodes, JAX gives each process one."""
    gpus = int(str(slurm.gpus).rpartition(":")[2])
    tasks = max(gpus, 1) if slurm.nodes > 1 else 1
    options = [f"--nodes={slurm.nodes}", f"--ntasks-per-node={tasks}"]
    options += [f"--cpus-per-task={slurm.cpus * max(gpus, 1) // tasks}", f"--signal=TERM@{slurm.grace}"]
    options += [f"--gres=gpu:{slurm.gpus}"] * bool(gpus) + [f"--time={slurm.time}"] * bool(slurm.time)
    command = python_line(shlex.quote(sys.executable), job.words)
    if slurm.array:
        options.append(f"--array=0-{job.runs - 1}" + f"%{slurm.at_once}" * bool(slurm.at_once))
        command += f' --shard="$SLURM_ARRAY_TASK_ID/{job.runs}"'
    return _sbatch(slurm, name, [*options, *slurm.sbatch_flag], command)


def _report_line(job: Job, slurm: Slurm, name: str, array: str) -> list[str]:
    """afterany: a report shows failed runs too."""
    time = slurm.time if job.words[0] == "prepare" else "30"
    options = [*[f"--time={time}"] * bool(time), *slurm.sbatch_flag, "--nodes=1", "--ntasks-per-node=1"]
    options.append(f"--dependency=afterany:{array}")
    return _sbatch(slurm, name, [*options, *slurm.report_flag], python_line(shlex.quote(sys.executable), _report(job)))


def _report(job: Job) -> list[str]:
    if job.words[0] == "prepare":
        return list(job.words)  # with no --shard, it joins the shares
    primary = [f"--{name}={job.flags[name]}" for name in ("metric", "margin") if name in job.flags]
    return ["report", *primary, "--", job.flags["workdir"]]


def _sbatch(slurm: Slurm, name: str, options: list[str], command: str) -> list[str]:
    common = ["--parsable", f"--job-name={name}", *[f"--partition={slurm.partition}"] * bool(slurm.partition)]
    return ["sbatch", *common, *options, str(declarations("launch") / "job.sbatch"), str(slurm.retries), command]


def _job_id(line: list[str]) -> str:
    return call(line, _SECONDS_TO_ANSWER).split()[-1].partition(";")[0]  # a federation adds ";CLUSTER"


def _submitted(summary: str, name: str, ids: list[str]) -> Launched:
    lines = [summary, f"  Watch:  squeue --jobs={','.join(ids)}", f"  Cancel: scancel {' '.join(ids)}"]
    lines.append(f"  Logs:   {' '.join(f'slurm-{number}*.out' for number in ids)}")
    return Launched({"name": name, "jobs": ids}, "\n".join(lines))


def _seconds(time: str) -> float:
    """Slurm's forms: M, M:S, H:M:S, D-H, D-H:M and D-H:M:S. Zero is no limit."""
    if not (match := re.fullmatch(r"(?:([0-9]{1,6})-)?([0-9]{1,9}(?::[0-9]{1,9}){0,2})", time)):
        raise UserError(f"--time={time}: give minutes, HOURS:MINUTES:SECONDS or DAYS-HOURS, as in 12:00:00.")
    parts = [int(part) for part in match[2].split(":")]
    units = (3600, 60, 1) if match[1] or len(parts) == 3 else (60, 1)
    return 86400 * int(match[1] or 0) + sum(n * unit for n, unit in zip(parts, units, strict=False)) or float("inf")
