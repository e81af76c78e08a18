import json
import signal
import socket
import subprocess
import time

import pytest
from support import bert_jax_command, flags, run_json

pytestmark = pytest.mark.slow

CACHE = "--cache_dir=gs://bucket/cache"


def test_a_run_resumes_on_another_host_and_is_then_a_model(bucket, tmp_path):
    pretrain = ["pretrain", *flags(train__steps=8, train__checkpoint_every=2), CACHE]
    first = subprocess.Popen(bert_jax_command(*pretrain, "--workdir=gs://bucket/run"), env=bucket.host("a"))
    while first.poll() is None and not bucket.names("run/checkpoints/4/"):
        time.sleep(0.01)
    first.kill()  # in the middle of a save
    assert first.wait() == -signal.SIGKILL
    assert "result.json" not in bucket.names("run/")
    assert list((tmp_path / "a/.cache/bert_jax/compiled").iterdir()) and not bucket.names("cache/compiled")

    host = bucket.host("b")
    resumed = run_json(*pretrain, "--workdir=gs://bucket/run", env=host)
    assert bucket.downloads("run/checkpoints/2/params/")
    assert resumed["metrics"] == run_json(*pretrain, f"--workdir={tmp_path}/run", env=host)["metrics"]
    kept = {name.partition("/")[0] for name in bucket.names("run/checkpoints/")}
    assert kept == {path.name for path in (tmp_path / "run/checkpoints").iterdir()}

    run_json("export", "--model=gs://bucket/run", "--out=gs://bucket/hf", env=host)
    run_json("export", f"--model={tmp_path}/run", f"--out={tmp_path}/hf", env=host)
    assert bucket.get("hf/model.safetensors") == (tmp_path / "hf/model.safetensors").read_bytes()

    bucket.put("task.csv", b"text,label\n" + b"".join(b"the cat %d,%d\n" % (at, at % 2) for at in range(40)))
    task = ["--task=classify", "--train=gs://bucket/task.csv", "--workdir=gs://bucket/tuned", "--config.train.epochs=1"]
    assert "accuracy" in run_json("finetune", "--model=gs://bucket/hf", *task, env=host)["metrics"]
    assert run_json("predict", "--model=gs://bucket/tuned", "--data=gs://bucket/task.csv", env=host)


def test_a_sweep_in_two_shards_and_its_report(bucket):
    sweep = ["sweep", *flags(), CACHE, "--vary=mask.shares=80/10/10,100/0/0", "--seeds=1", "--workdir=gs://bucket/s"]
    run_json(*sweep, "--shard=0/2", env=bucket.host("a"))
    arms = run_json(*sweep, "--shard=1/2", env=bucket.host("a"))["arms"]
    results = [json.loads(bucket.get(f"s/{name}")) for name in bucket.names("s/") if name.endswith("/result.json")]
    losses = sorted(result["metrics"]["mlm_loss"] for result in results)
    assert sorted(arm["metrics"]["mlm_loss"]["mean"] for arm in arms) == losses and len(losses) == 2
    assert {"report.html", "report.md", "results.csv"} <= set(bucket.names("s/"))
    assert run_json("report", "gs://bucket/s", env=bucket.host("b"))["arms"] == arms


def test_two_hosts_with_no_disk_in_common_train_into_a_bucket(bucket):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{free.getsockname()[1]}"
    command = bert_jax_command("pretrain", *flags(train__shard_weights=True), CACHE, "--workdir=gs://bucket/run")
    settings = (bucket.host(str(rank)) | {"BERT_JAX_HOSTS": f"{address},{rank},2"} for rank in range(2))
    hosts = [subprocess.Popen(command, env=own) for own in settings]
    try:
        assert [host.wait(timeout=600) for host in hosts] == [0, 0]
    finally:
        for host in hosts:
            host.kill()
    assert json.loads(bucket.get("run/result.json"))["step"] == 6
    assert run_json("export", "--model=gs://bucket/run", "--out=gs://bucket/hf", env=bucket.host("0"))
