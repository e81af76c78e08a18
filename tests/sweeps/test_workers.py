import io
import os
import signal
import subprocess
import sys
import time

import pytest
from support import SMALL, flags, logged

from bert_jax import UserError, sweep
from bert_jax.cli.main import run
from bert_jax.sweeps import child, crew
from bert_jax.sweeps import run as running

SHARES = {"mask.shares": ["80/10/10", "100/0/0"]}


def small_sweep(folder, seeds, **options):
    return sweep(folder, None, "toy", SMALL, SHARES, seeds, **options)


@pytest.mark.parametrize("rates", [[], [1e-3, 1e-2]])
def test_shards_divide_the_work_and_need_nothing_from_each_other(tmp_path, rates):
    whole = small_sweep(tmp_path, 3, learning_rates=rates, dry_run=True)
    assert (len(whole.runs), whole.shards) == (6, 2 if rates else 6)
    for count in (2, 4, 6):
        parts = [
            small_sweep(tmp_path, 3, learning_rates=rates, dry_run=True, shard=f"{i}/{count}") for i in range(count)
        ]
        folders = sorted(run["folder"] for part in parts for run in part.runs + part.trials)
        assert folders == sorted(run["folder"] for run in whole.runs + whole.trials)
        if rates:
            assert all({x["arm"] for x in part.runs} == {x["arm"] for x in part.trials} for part in parts)
        else:
            assert max(len(part.runs) for part in parts) == -(-6 // count)


def test_a_slow_shard_does_not_leave_a_stale_report(tmp_path, monkeypatch):
    """The second shard does all of its work while the first is between reading the runs and writing its report."""
    write_report, rates = running.report, [1e-3, 1e-2]

    def overtaken(folder, **options):
        monkeypatch.setattr(running, "report", write_report)
        made = write_report(folder, **options)
        stale = {name: (folder / name).read_bytes() for name in ("results.csv", "sweep.json")}
        small_sweep(folder, 1, learning_rates=rates, shard="1/2")
        fresh.update({name: (folder / name).read_bytes() for name in stale})
        assert all(fresh[name] != stale[name] for name in stale)
        for name, content in stale.items():
            (folder / name).write_bytes(content)
        return made

    fresh = {}
    monkeypatch.setattr(running, "report", overtaken)
    result = small_sweep(tmp_path, 1, learning_rates=rates, shard="0/2")
    assert [arm["seeds"] for arm in result.arms] == [[0], [0]]
    assert fresh == {name: (tmp_path / name).read_bytes() for name in fresh}


def test_a_shard_answers_only_for_its_own_failures(tmp_path):
    arguments = [*flags(train__weight_decay=10, train__steps=30), "--vary=train.learning_rate=10,0.001", "--seeds=1"]
    assert [run(["sweep", *arguments, f"--workdir={tmp_path}", f"--shard={i}/2"]) for i in (0, 1)] == [1, 0]


def test_a_terminal_gets_a_table_and_a_log_gets_lines(tmp_path, monkeypatch, capsys):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    small_sweep(tmp_path, 1)
    log = capsys.readouterr().err
    assert "[2/2] mask.shares=100/0/0, seed 0: training loss" in log and "\x1b" not in log and "waiting" not in log
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    small_sweep(tmp_path, 2)
    lines = [line.replace("\x1b[A", "").split()[:5] for line in terminal.getvalue().splitlines()]
    assert ["arm", "done", "running", "failed", "waiting"] in lines
    assert ["mask.shares=100/0/0", "1", "1", "·", "·"] in lines and ["mask.shares=100/0/0", "2", "·", "·", "·"] in lines


@pytest.mark.parametrize(
    ("visible", "gpus", "size", "groups"),
    [
        ("", 3, None, ["0", "1", "2"]),
        ("5,GPU-a1,2,7", 4, 2, ["5,GPU-a1", "2,7"]),
        ("5,2", 2, 2, ["5,2"]),
        ("5,2,-1,3", 2, None, ["5", "2"]),
        ("5,2", 0, None, []),
    ],
)
def test_gpus_are_dealt_out_by_the_users_own_names(monkeypatch, visible, gpus, size, groups):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    monkeypatch.setattr(crew, "_count_gpus", lambda: gpus)
    assert crew._device_groups(size) == groups
    with pytest.raises(UserError, match="must divide"):
        crew._device_groups(5)


def test_children_match_one_process_and_a_killed_one_spares_the_rest(tmp_path, monkeypatch):
    devices, send = [], child.Child.send

    def killing_the_first_run(self, method, *arguments):
        if method == "do":
            devices.append(self.devices)
            if len(devices) == 1:
                self.process.kill()
        send(self, method, *arguments)

    small_sweep(tmp_path / "alone", 2)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,5")
    monkeypatch.setattr(crew, "_count_gpus", lambda: 2)
    monkeypatch.setattr(child.Child, "send", killing_the_first_run)
    result = small_sweep(tmp_path / "spread", 2)
    assert devices[:2] == ["3", "5"] and len(result.failures) == 1
    assert result.arms[0]["failed"] == [{"seed": 0, "error": "The process on device 3 ended with status -9."}]
    finished = [path.parent.relative_to(tmp_path / "spread") for path in tmp_path.glob("spread/*/*/result.json")]
    assert len(finished) == 3
    assert all(logged(tmp_path / "spread" / name) == logged(tmp_path / "alone" / name) for name in finished)


def test_a_signal_to_the_parent_makes_every_child_save(tmp_path):
    script = (
        "import sys; from jax._src import xla_bridge; from bert_jax.cli.main import run\n"
        "status = run(sys.argv[1:])\n"
        "sys.exit('the parent has opened the devices' if xla_bridge.backends_are_initialized() else status)"
    )
    arguments = [*flags(train__steps=10**6), "--vary=mask.shares=80/10/10,100/0/0", "--devices_per_run=1"]
    command = [sys.executable, "-c", script, "sweep", *arguments, f"--workdir={tmp_path}"]
    with subprocess.Popen(
        command, env=os.environ | {"CUDA_VISIBLE_DEVICES": "3,5"}, stderr=subprocess.PIPE, text=True
    ) as parent:
        try:
            deadline = time.monotonic() + 300
            while len(list(tmp_path.glob("*/seed-0/metrics.jsonl"))) < 2:
                assert parent.poll() is None and time.monotonic() < deadline
                time.sleep(0.05)
        finally:
            parent.send_signal(signal.SIGTERM)
        said = parent.communicate()[1]
    assert parent.returncode == 143 and said.count("Saved step") == 2, said
    for folder in tmp_path.glob("*/seed-0"):
        (saved,) = (folder / "checkpoints").iterdir()
        assert f"Saved step {saved.name} of {folder}" in said
