"""Real processes on loopback, each with CPU devices of its own, train as one process does."""

import json
import os
import shutil
import socket
import subprocess
import time

import pytest
from support import bert_jax_command, flags, logged, run_json, small_config, small_run

from bert_jax import finetune, pretrain

pytestmark = pytest.mark.slow

SAVING = {"train__steps": 7, "train__checkpoint_every": 3, "train__keep_checkpoints": 0, "train__log_every": 2}
SAVING |= {"exam__rows": 11}  # a last batch that only one host has rows of
SPARING = {"train__shard_weights": True, "model__recompute": True}


def start_hosts(*arguments):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{free.getsockname()[1]}"
    settings = ({"BERT_JAX_HOSTS": f"{address},{rank},2", "JAX_NUM_CPU_DEVICES": "2"} for rank in range(2))
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return [subprocess.Popen(bert_jax_command(*arguments, "--json"), env=os.environ | own, **pipes) for own in settings]


def ended(hosts, status=0):
    """The first host's standard output and error."""
    try:
        outputs = [host.communicate(timeout=600) for host in hosts]
    finally:
        for host in hosts:
            host.kill()
    assert [host.returncode for host in hosts] == [status, status], outputs
    assert not outputs[1][0] and not any("Traceback" in errors for _, errors in outputs), outputs
    return outputs[0]


def result_of(workdir):
    return json.loads((workdir / "result.json").read_text())


def go_back_to_step_3(workdir):
    for step in "67":
        shutil.rmtree(workdir / "checkpoints" / step)
    (workdir / "result.json").unlink()


def assert_same_curve(workdir, other):
    assert logged(workdir) == [pytest.approx(line, rel=1e-4) for line in logged(other)]
    assert result_of(workdir)["metrics"] == pytest.approx(result_of(other)["metrics"], rel=1e-4)
    assert result_of(workdir)["by_position"] == result_of(other)["by_position"]


def test_two_hosts_with_sharded_weights_give_one_devices_curve_and_it_resumes_their_run(tmp_path):
    printed, _ = ended(start_hosts("pretrain", *flags(**SAVING | SPARING), f"--workdir={tmp_path}"))
    assert json.loads(printed)["tokens"] == result_of(small_run(**SAVING))["tokens"]
    assert json.loads((tmp_path / "config.json").read_text())["devices"] == "4 x cpu on 2 hosts"
    assert_same_curve(tmp_path, small_run(**SAVING))
    damaged = shutil.copytree(tmp_path, tmp_path.with_name("damaged"))
    (damaged / "result.json").unlink()
    for path in damaged.glob("checkpoints/7/params/ocdbt.process_1/d/*"):  # which only the second host reads
        path.write_bytes(b"")
    _, errors = ended(start_hosts("pretrain", *flags(**SAVING | SPARING), f"--workdir={damaged}"))
    assert "checkpoints/7 is damaged" in errors and "checkpoints/6." in errors
    assert_same_curve(damaged, small_run(**SAVING))

    go_back_to_step_3(tmp_path)
    pretrain(small_config(**SAVING), tmp_path)
    assert_same_curve(tmp_path, small_run(**SAVING))


def test_two_hosts_resume_one_devices_run(tmp_path):
    go_back_to_step_3(workdir := shutil.copytree(small_run(**SAVING), tmp_path / "run"))
    _, errors = ended(start_hosts("pretrain", *flags(**SAVING | SPARING), f"--workdir={workdir}"))
    assert "checkpoints/3." in errors
    assert_same_curve(workdir, small_run(**SAVING))


def test_sigterm_to_the_second_host_saves_both_at_one_step(tmp_path):
    settings = {"train__steps": 500, "train__log_every": 10, "train__learning_rate": 1e-4}
    hosts = start_hosts("pretrain", *flags(**settings), f"--workdir={tmp_path}")
    while not (tmp_path / "metrics.jsonl").exists() and hosts[0].poll() is None:
        time.sleep(0.02)
    hosts[1].terminate()
    _, errors = ended(hosts, 143)
    [saved] = (path.name for path in (tmp_path / "checkpoints").iterdir())
    assert f"Saved step {saved} " in errors and int(saved) < 500
    pretrain(small_config(**settings), tmp_path)
    assert logged(tmp_path) == [pytest.approx(line, rel=2e-3) for line in logged(small_run(**settings))]


def test_a_refusal_reaches_every_host():
    _, errors = ended(start_hosts("pretrain", *flags(mask__rate=0.4), f"--workdir={small_run()}"), 2)
    assert "holds another run" in errors


def test_a_sweep_with_a_task_on_two_hosts(tmp_path):
    command = "sweep", *flags(), "--vary=mask.shares=80/10/10,100/0/0", "--seeds=1", "--tasks=stories:frozen"
    together = json.loads(ended(start_hosts(*command, f"--workdir={tmp_path}/two"))[0])
    alone = run_json(*command, f"--workdir={tmp_path}/one")
    for arm, other in zip(together["arms"], alone["arms"], strict=True):
        assert arm["metrics"]["mlm_loss"]["mean"] == pytest.approx(other["metrics"]["mlm_loss"]["mean"], rel=1e-4)
        assert "stories_frozen/accuracy" in arm["metrics"] and not arm["failed"]


def test_fine_tuning_on_two_hosts(tmp_path):
    """Without dropout, whose masks follow the rows that the texts are packed into."""
    settings = {"train.steps": 30, "model.dropout": 0, "model.attention_dropout": 0, "train.log_every": 5}
    given = (f"--config.{name}={value}" for name, value in settings.items())
    ended(start_hosts("finetune", f"--model={small_run()}", "--task=stories", *given, f"--workdir={tmp_path}/two"))
    finetune(small_run(), "stories", tmp_path / "one", settings=settings)
    assert logged(tmp_path / "two/seed-0") == [
        pytest.approx(line, rel=1e-3) for line in logged(tmp_path / "one/seed-0")
    ]
    two, one = (list(map(json.loads, (tmp_path / name / "seed-0/predictions.jsonl").open())) for name in ("two", "one"))
    assert [row["probability"] for row in two] == pytest.approx([row["probability"] for row in one], abs=1e-3)
