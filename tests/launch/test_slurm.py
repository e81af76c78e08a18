"""`launch slurm` on a real Slurm of one node, with no GPUs."""

import json
import os
import shlex
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import bert_jax
from bert_jax.cli.main import run
from bert_jax.launchers import slurm
from bert_jax.launchers.job import Job

pytestmark = pytest.mark.outside

PATH = os.environ["PATH"]
SWEEP = ["sweep", "--experiment=demo", "--seeds=1", "--workdir=runs/my sweep"]
PRETRAIN = ["pretrain", "--config=toy", "--config.data.source=builtin:stories", "--workdir=runs/a"]


@pytest.fixture(scope="module")
def slurm_conf():
    with socket.create_server(("127.0.0.1", 0)) as one, socket.create_server(("127.0.0.1", 0)) as other:
        ports = [str(server.getsockname()[1]) for server in (one, other)]
    with tempfile.TemporaryDirectory() as folder:  # a socket's path must be short
        line = [Path(__file__).with_name("one_node_slurm.sh"), folder, *ports]
        with subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as daemons:
            assert daemons.stdout.readline() == "ready\n", "Slurm did not start: apt-get install slurm-wlm munge"
            yield f"{folder}/slurm.conf"


@pytest.fixture
def cluster(slurm_conf, cloud, monkeypatch):
    monkeypatch.setenv("PATH", PATH)
    monkeypatch.setenv("SLURM_CONF", slurm_conf)
    yield cloud
    tool("scancel", "--me")


@pytest.fixture
def scripted(cluster, monkeypatch):
    """The stand-in program takes Python's place."""
    monkeypatch.setattr(sys, "executable", str(cluster.folder / "program"))
    return cluster


def tool(*line):
    return subprocess.run(line, capture_output=True, text=True, errors="replace", check=True).stdout


def states(job):
    """Of each of its tasks, with how often it was requeued."""
    fields = "--Format=State,RestartCnt"
    return sorted(" ".join(x.split()) for x in tool("squeue", "-hr", "-tall", f"-j{job}", fields).splitlines())


def submit(command, **options):
    return bert_jax.launch("slurm", command, gpus=0, cpus=1, **options).data["jobs"]


def test_an_array_has_a_task_a_run_requeues_one_alone_and_reports_even_after_a_failure(scripted):
    array, report = submit(SWEEP, array=True, retries=1)
    scripted.await_starts(3)
    for n in range(3):
        assert scripted.words(f"task-{n}-0") == ["-P", "-m", "bert_jax", *SWEEP, f"--shard={n}/3"]
    assert submit(SWEEP, array=True) == [array, report]

    scripted.put("exit-task-2-0", 143)  # the last task has the whole array's id
    scripted.until(lambda: states(array) == ["FAILED 1", "RUNNING 0", "RUNNING 0"])
    assert "Stopped after 1 requeues" in Path(f"slurm-{array}_2.out").read_text()
    assert states(report) == ["PENDING 0"]
    scripted.put("exit-task-0-0", 1), scripted.put("exit", 0)
    scripted.until(lambda: states(report) == ["COMPLETED 0"])
    assert states(array) == ["COMPLETED 0", "FAILED 0", "FAILED 1"]
    assert scripted.words(f"task-job{report}-0")[3:] == ["report", "--", "runs/my sweep"]


def test_any_argument_arrives_intact_at_every_task_and_a_cancelled_job_stays_cancelled(scripted, hostile):
    place = slurm.Slurm(gpus="0", cpus=1, sbatch_flag=["--ntasks-per-node=2"])
    (job,) = slurm.submit(Job(("pretrain", *hostile), {}), place).data["jobs"]
    scripted.await_starts(2)
    assert scripted.words(f"task-job{job}-0")[4:] == scripted.words(f"task-job{job}-1")[4:] == hostile
    assert not list(Path().rglob("hacked"))
    tool("scancel", job)
    scripted.until(lambda: states(job)[0].split()[0] not in ("RUNNING", "COMPLETING"))
    assert states(job) == ["CANCELLED 0"]


def test_the_lines_of_a_dry_run_work_in_a_shell(scripted, capsys):
    assert run(["launch", "slurm", "--gpus=0", "--dry_run", "--", *PRETRAIN, "--config.data.column=it's $HOME"]) == 0
    assert not tool("squeue", "--noheader", "--states=PENDING,RUNNING")
    job = tool("bash", "-ec", capsys.readouterr().out).strip()
    scripted.await_starts(1)
    assert scripted.words(f"task-job{job}-0")[3:] == [*PRETRAIN, "--config.data.column=it's $HOME"]


def test_an_array_whose_report_job_is_refused_is_not_lost_from_sight(scripted):
    with pytest.raises(bert_jax.UserError, match=r"(?s)invalid partition.*Array \d+ is queued") as refusal:
        submit(SWEEP, array=True, sbatch_flag=["--hold"], report_flag=["--partition=none"])
    assert shlex.join(["bert-jax", "report", "--", "runs/my sweep"]) in str(refusal.value)


def test_a_real_run_saves_before_the_time_limit_and_goes_on_by_itself(cluster):
    steps = ["--config.train.steps=10000000", "--config.train.checkpoint_every=10000000", "--config.exam.rows=16"]
    (job,) = submit([*PRETRAIN, *steps, "--config.model.layers=1", "--config.train.batch_size=2"], time="30")
    metrics = Path("runs/a/metrics.jsonl")
    cluster.until(metrics.exists)
    tool("scontrol", "update", f"JobId={job}", "EndTime=now+120")  # Slurm looks every 30 seconds
    cluster.until(lambda: states(job) == ["RUNNING 1"])
    tool("scontrol", "update", f"JobId={job}", "TimeLimit=30")
    (saved,) = (int(folder.name) for folder in Path("runs/a/checkpoints").iterdir())
    assert f"Saved step {saved} " in Path(f"slurm-{job}.out").read_text()
    before = metrics.read_text().splitlines()
    cluster.until(lambda: json.loads(metrics.read_text().splitlines()[-1])["step"] > saved)
    assert metrics.read_text().splitlines()[: len(before)] == before  # with their clock, so they were not made again
