"""`launch tpu` from end to end, against the stand-in gcloud."""

import getpass
import os
import shlex
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support import SMALL

from bert_jax.cli.main import run
from bert_jax.launchers import attempts, tpu
from bert_jax.launchers.job import Job, identity
from bert_jax.launchers.tpu_flags import Tpu

PLACE = ["--name=s", "--zone=us-west4-a", "--poll_seconds=0.01"]
PRETRAIN = ["pretrain", "--config=toy", "--config.data.source=gs://b/text", "--workdir=gs://b/run"]
SWEEP = ["sweep", "--experiment=demo", "--workdir=gs://b/sweep"]
DELETE = "bert-jax launch tpu delete --name=s --zone=us-west4-a"


def line(*flags, command=PRETRAIN):
    return ["launch", "tpu", *PLACE, "--type=v5litepod-16", *flags, "--", *command]


def act(action, *flags):
    return run(["launch", "tpu", action, *PLACE, *flags])


def in_background(*flags, **command):
    return ThreadPoolExecutor().submit(run, line(*flags, **command))


def test_start_reattach_refuse_look_stop_and_delete(cloud, capsys):
    assert run(line("--spot", "--create_flag=--reserved")) == 0
    cloud.await_starts(2)
    (created,) = cloud.calls("create")
    assert {"--spot", "--reserved", "--runtime-version=v2-alpha-tpuv5-lite"} <= set(created)
    assert cloud.words("s-w-0") == cloud.words("s-w-1") == ["-P", "-m", "bert_jax", *PRETRAIN]
    assert "BERT_JAX_HOSTS=auto" in cloud.words("s-w-1", "env")
    assert f"is costing money. To delete it:\n  {DELETE}\n" in capsys.readouterr().err

    assert run(line("--spot")) == 0
    assert "already running" in capsys.readouterr().out
    assert run(line("--delete", command=[*PRETRAIN, "--config.seed=1"])) == 2
    assert "busy with a different command" in capsys.readouterr().err
    assert len(cloud.lines("starts")) == 2 and cloud.slices() == ["s"]

    assert act("status") == act("logs", "--worker=1", "--lines=1") == 0
    assert capsys.readouterr().out == "s: READY\n  s-w-0: running\n  s-w-1: running\ns: READY\n  s-w-1: I am s-w-1\n"
    assert act("stop") == act("logs") == 0
    assert {"  s-w-0: stopped", "  s-w-0: saved", "  s-w-1: saved"} <= set(capsys.readouterr().out.splitlines())

    assert run(line(command=[*PRETRAIN, "--config.seed=1"])) == 0
    cloud.await_starts(4)
    assert len(cloud.lines("installs")) == 2  # the libraries were there already
    capsys.readouterr()
    assert run(shlex.split(DELETE)[1:]) == 0
    assert not cloud.slices() and "costs nothing" in capsys.readouterr().err


def test_dry_run_calls_nothing_and_prints_what_a_launch_then_runs(cloud, capsys):
    assert run(line("--delete", "--dry_run")) == 0
    shown = capsys.readouterr().out.replace("ACCOUNT_HASH", identity("me@example.com"))
    printed = [shlex.split(text) for text in shown.splitlines() if not text.startswith("#")]
    assert not cloud.calls()
    cloud.put("exit", 0)
    assert run(line("--delete")) == 0
    once = [list(words) for words in dict.fromkeys(map(tuple, printed)) if " stop;" not in " ".join(words)]
    assert once == [list(words) for words in dict.fromkeys(map(tuple, cloud.calls()))]
    assert not cloud.slices()
    said = capsys.readouterr().err
    assert said.count("every host says this") == 1 and "s| s-w-1 ends" in said


def test_a_preempted_slice_is_made_again_until_the_retries_run_out(cloud, capsys):
    launch = in_background("--spot", "--retries=1")
    for starts in (2, 4):
        cloud.await_starts(starts)
        cloud.preempt("s")
    assert launch.result() == 143
    assert len(cloud.calls("create")) == 2
    assert "no --retries left" in (shown := capsys.readouterr()).out and DELETE in shown.err

    cloud.put("exit", 0)
    assert run(line("--spot", "--retries=1", "--delete")) == 0
    assert len(cloud.lines("starts")) == 6 and not cloud.slices()


@pytest.mark.parametrize("status", [1, 2])
def test_a_failed_command_is_not_retried_and_its_other_workers_are_stopped(cloud, capsys, status):
    cloud.put("exit-s-w-1", status)
    assert run(line("--retries=3", "--delete")) == status
    shown = capsys.readouterr()
    assert f"failed with status {status} on s-w-1" in shown.out and "s| s-w-1 ends" in shown.err
    assert len(cloud.lines("starts")) == 2 and not cloud.slices()


def test_a_worker_that_is_shut_down_restarts_all_on_the_same_slice_but_a_stop_does_not(cloud, capsys):
    launch = in_background("--retries=5")
    cloud.await_starts(2)
    os.killpg(int(cloud.lines("homes/s/1/.bert_jax/group")[0]), signal.SIGKILL)
    cloud.await_starts(4)
    assert act("stop") == 0
    assert launch.result() == 143 and "stopped on request" in capsys.readouterr().out
    assert len(cloud.lines("starts")) == 4 and len(cloud.calls("create")) == 1


def test_a_slice_that_its_user_deletes_is_not_made_again(cloud, capsys):
    launch = in_background("--retries=5")
    cloud.await_starts(2)
    cloud.put("no_ssh")
    assert act("delete") == 0
    assert launch.result() == 2 and "was deleted" in capsys.readouterr().err
    assert not cloud.slices()


@pytest.mark.parametrize("held", [{}, {"request": "ACTIVE", "labels": {"bert-jax-owner": "a-colleague"}}])
def test_a_slice_made_by_others_is_used_but_never_deleted(cloud, capsys, held):
    cloud.add_slice("s", **held)
    cloud.put("exit", 0)
    assert run(["launch", "tpu", *PLACE, "--delete", "--", *PRETRAIN]) == 0
    assert f"gcloud compute tpus {'queued-resources' if held else 'tpu-vm'} delete s" in capsys.readouterr().err
    assert act("delete") == run(line("--type=v4-8")) == 2
    cloud.preempt("s")
    assert run(line("--retries=2", "--delete")) == 2
    assert not cloud.calls("delete") and not cloud.calls("create")


def test_a_slice_belongs_to_a_gcloud_account_whatever_the_login(cloud, monkeypatch):
    assert run(line()) == 0
    for account, login, status in [("you@example.com", getpass.getuser(), 2), ("", "x", 2), ("me@example.com", "x", 0)]:
        monkeypatch.setenv("CLOUDSDK_CORE_ACCOUNT", account)
        monkeypatch.setenv("LOGNAME", login)
        assert act("delete") == status and bool(cloud.slices()) == bool(status)


def test_a_sweep_spreads_over_slices_and_each_is_deleted_as_it_ends(cloud, capsys):
    launch = in_background("--slices=2", "--delete", command=SWEEP)
    cloud.await_starts(4)
    assert [cloud.words(f"s-{n}-w-1")[3:] for n in (0, 1)] == [[*SWEEP, "--shard=0/2"], [*SWEEP, "--shard=1/2"]]
    assert act("status") == 0
    assert "You also launched s-0, s-1" in capsys.readouterr().err
    cloud.put("exit-s-0-w-0", 0), cloud.put("exit-s-0-w-1", 0)
    cloud.until(lambda: cloud.slices() == ["s-1"])
    cloud.put("exit", 0)
    assert launch.result() == 0 and not cloud.slices()
    assert "gs://b/sweep/report.html" in capsys.readouterr().out


@pytest.mark.parametrize(("number", "is_queued"), [(signal.SIGINT, False), (signal.SIGTERM, True)])
def test_an_interrupted_launch_says_what_costs_money_and_leaves_it_running(cloud, capsys, number, is_queued):
    if is_queued:
        cloud.put("no_capacity")
    words = [sys.executable, "-m", "bert_jax", *line("--delete")]
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)  # a suite run with & would hand on SIG_IGN
    process = subprocess.Popen(words, stderr=subprocess.PIPE, text=True, start_new_session=True)
    signal.signal(signal.SIGINT, previous)
    cloud.until(lambda: cloud.slices() if is_queued else len(cloud.lines("starts")) == 2)
    cloud.put("offline")  # the message must not depend on gcloud
    os.killpg(process.pid, number)
    said = process.communicate()[1]
    assert process.returncode == 128 + number and DELETE in said and "Traceback" not in said
    (cloud.folder / "offline").unlink(), (cloud.folder / "no_capacity").unlink(missing_ok=True)
    assert run(line()) == 0
    assert ("s: started" if is_queued else "s: already running") in capsys.readouterr().out
    assert len(cloud.calls("create")) == 1


@pytest.mark.parametrize(
    ("trouble", "message"),
    [("offline", "auth tokens"), ("no_quota", "quota"), ("no_wheels", "No solution"), ("no_ssh", "tpu-vm ssh` failed")],
)
def test_trouble_before_the_start_is_shown_and_leaves_nothing_behind(cloud, capsys, monkeypatch, trouble, message):
    monkeypatch.setattr(attempts, "PATIENCE", 2)
    cloud.put(trouble)
    assert run(line("--delete", "--retries=3")) == 2
    assert message in capsys.readouterr().err.partition("error: ")[2]
    assert not cloud.slices() and not cloud.lines("starts") and len(cloud.calls("create")) <= 1


def test_a_slice_out_of_reach_is_not_deleted_under_its_command(cloud, capsys, monkeypatch):
    monkeypatch.setattr(attempts, "PATIENCE", 2)
    launch = in_background("--delete")
    cloud.await_starts(2)
    cloud.put("no_ssh")
    assert launch.result() == 2
    assert cloud.slices() == ["s"] and DELETE in capsys.readouterr().err


def test_any_argument_arrives_intact_and_once_though_gcloud_repeats_commands(cloud, hostile):
    cloud.put("broken_pipe"), cloud.put("exit", 0)
    env = [f"V{n}={word}" for n, word in enumerate(hostile)]
    place = Tpu("s", "us-west4-a", "v4-16", env=env, foreground=True, poll_seconds=0.01)
    assert tpu.start(Job(("pretrain", *hostile), {}), {}, place).status == 0
    assert cloud.words("s-w-0")[4:] == cloud.words("s-w-1")[4:] == hostile
    assert set(env) <= set(cloud.words("s-w-0", "env"))
    assert len(cloud.lines("starts")) == 2 and not list(cloud.folder.parent.rglob("hacked"))


@pytest.mark.outside
def test_two_real_hosts_train_from_the_shipped_code_and_config(cloud, capsys, cache_dir):
    """The workers' Python is this one, with a folder for the bucket and loopback for the slice's own discovery."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    program = f"""#!/bin/bash
        export BERT_JAX_HOSTS=127.0.0.1:{port},${{HOST##*-}},2 JAX_PLATFORMS=cpu NO_GCE_CHECK=true
        export BERT_JAX_CACHE='{cache_dir}'
        exec '{sys.executable}' "${{@/gs:\\/\\/b/$CLOUD/bucket}}"
    """
    cloud.put("program", program)
    Path("tokenizers.py").write_text(  # it must not hide the library
        "import bert_jax\nprint('code at', bert_jax.__file__)\n"
        f"def get_config(): return bert_jax.load_config('toy', {SMALL})"
    )
    command = ["pretrain", "--config=tokenizers.py", "--workdir=gs://b/my run"]
    assert run(line("--delete", "--poll_seconds=1", command=command)) == 0
    said = capsys.readouterr().err
    assert "tokens/s" in said and f"code at {cloud.folder}/homes/s/1/.bert_jax/job/code/bert_jax/" in said
    assert "2 x cpu" in (cloud.folder / "bucket/my run/config.json").read_text() and not cloud.slices()
