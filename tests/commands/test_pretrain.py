import errno
import json
import math
import os
import shutil
import signal
import subprocess
import threading
import time

import filelock
import jax
import numpy as np
import orbax.checkpoint as ocp
import pytest
from support import bert_jax_command, flags, logged, run_json, small_config
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from bert_jax import UserError, pretrain, preview
from bert_jax.errors import Diverged, Stopped
from bert_jax.training import journal

SAVING = {"train__steps": 7, "train__checkpoint_every": 3, "train__keep_checkpoints": 0}
SAVING |= {"train__log_every": 2, "exam__every": 4}


def weights(workdir, step):
    return jax.device_get(ocp.StandardCheckpointer().restore(workdir / "checkpoints" / str(step) / "params"))


def saved_steps(workdir):
    return sorted(int(path.name) for path in (workdir / "checkpoints").iterdir())


def assert_same_run(workdir, other, step=7):
    np.testing.assert_equal(weights(workdir, step), weights(other, step))
    assert logged(workdir) == logged(other)
    assert (
        len({json.dumps(json.loads((path / "result.json").read_text())["metrics"]) for path in (workdir, other)}) == 1
    )


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    workdir = tmp_path_factory.mktemp("run")
    pretrain(small_config(**SAVING), workdir)
    return workdir


@pytest.fixture
def unfinished(finished, tmp_path):
    """The same run, moved, and as a kill after step 6 would have left it."""
    workdir = shutil.copytree(finished, tmp_path / "moved")
    shutil.rmtree(workdir / "checkpoints/7")
    (workdir / "result.json").unlink()
    return workdir


def after_step(monkeypatch, step, action):
    """Acts once in the loop, as that step is counted."""
    count = journal.Journal.count

    def counting(self, amounts):
        count(self, amounts)
        if self.step == step - 1 and "input_seconds" in amounts:
            monkeypatch.setattr(journal.Journal, "count", count)
            action()

    monkeypatch.setattr(journal.Journal, "count", counting)


def test_a_run_folder_is_whole(finished):
    result, lines = json.loads((finished / "result.json").read_text()), logged(finished)
    assert saved_steps(finished) == [3, 6, 7] and [line["step"] for line in lines] == [2, 4, 6, 7]
    assert [line["step"] for line in lines if "tune/mlm_loss" in line] == [4, 7]
    assert result["step"] == 7 and 0.85 * 7 * 8 * 32 < result["tokens"] == lines[-1]["tokens"] < 7 * 8 * 32
    assert result["metrics"]["uniform_loss"] == pytest.approx(math.log(512))
    assert json.loads((finished / "config.json").read_text())["config"]["data"]["format"] == "random_pairs"
    assert (finished / "tokenizer/tokenizer.json").exists()
    events = EventAccumulator(str(finished)).Reload().Scalars("train/loss")
    assert [event.value for event in events] == pytest.approx([line["train/loss"] for line in lines])


def test_the_synthetic_corpus_is_visibly_learned(tmp_path):
    settings = {"train__steps": 1200, "train__learning_rate": 5e-3, "exam__rows": 256, "objective__sentence": "sop"}
    scores = pretrain(small_config(**settings), tmp_path)["metrics"]
    assert scores["mlm_loss"] < scores["unigram_loss"] - 0.3 and scores["sop_accuracy"] > 0.8


def test_a_finished_run_is_not_trained_again(finished):
    before = (finished / "metrics.jsonl").stat().st_mtime_ns
    assert pretrain(small_config(**SAVING), finished)["step"] == 7
    assert (finished / "metrics.jsonl").stat().st_mtime_ns == before


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_saves_first_and_the_run_resumes_bit_for_bit(finished, tmp_path, monkeypatch, number):
    handler = signal.getsignal(number)
    after_step(monkeypatch, 5, lambda: os.kill(os.getpid(), number))
    with pytest.raises(Stopped, match="Saved step 5"):
        pretrain(small_config(**SAVING), tmp_path)
    assert saved_steps(tmp_path) == [3, 5] and signal.getsignal(number) == handler
    pretrain(small_config(**SAVING), tmp_path)
    assert_same_run(tmp_path, finished)


def test_a_damaged_checkpoint_falls_back_to_the_one_before(finished, unfinished, capsys):
    for path in (unfinished / "checkpoints/6/params").rglob("d/*"):
        path.write_bytes(b"")
    pretrain(small_config(**SAVING), unfinished)
    assert "checkpoints/6 is damaged" in capsys.readouterr().err
    assert_same_run(unfinished, finished)


def test_a_run_with_no_sound_checkpoint_does_not_start_over(unfinished):
    for step in (3, 6):
        (unfinished / f"checkpoints/{step}/journal/metadata").write_text("{")
    with pytest.raises(UserError, match="No checkpoint in .* opens"):
        pretrain(small_config(**SAVING), unfinished)
    assert saved_steps(unfinished) == [3, 6]


def test_a_checkpoint_that_is_only_out_of_reach_is_not_given_up(unfinished, monkeypatch):
    def refused(*_, **__):
        raise ValueError("UNAVAILABLE: the connection was reset")

    monkeypatch.setattr(ocp.StandardCheckpointHandler, "restore", refused)
    with pytest.raises(UserError, match="Cannot read .*6 now"):
        pretrain(small_config(**SAVING), unfinished)


def test_a_run_resumed_by_other_code_is_marked(finished, unfinished):
    record = json.loads((unfinished / "config.json").read_text())
    assert record["config"]["train"]["precision"] == "float32"
    (unfinished / "config.json").write_text(json.dumps(record | {"code": "older"}))
    pretrain(small_config(**SAVING), unfinished)
    assert json.loads((unfinished / "config.json").read_text())["code"] not in ("older", record["code"])


def test_running_out_of_device_memory_names_the_remedy(tmp_path, monkeypatch):
    def exhausted():
        raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory while trying to allocate 9 bytes.")

    after_step(monkeypatch, 1, exhausted)
    with pytest.raises(UserError, match="train.micro_batches"):
        pretrain(small_config(), tmp_path)


def test_old_checkpoints_are_pruned_in_a_relative_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pretrain(small_config(**SAVING | {"train__keep_checkpoints": 2}), "relative")
    assert saved_steps(tmp_path / "relative") == [6, 7]


@pytest.mark.parametrize(
    ("change", "message"),
    [({"mask__rate": 0.4}, "mask.rate is 0.15 there and 0.4 here"), ({"data__held_out": 0.1}, "text or tokenizer")],
)
def test_a_folder_with_another_run_is_refused(unfinished, change, message):
    with pytest.raises(UserError, match=message):
        pretrain(small_config(**SAVING | change), unfinished)
    assert saved_steps(unfinished) == [3, 6]


@pytest.mark.parametrize("name", ["config.json", "metrics.jsonl", "sweep.json"])
def test_someone_elses_files_are_never_overwritten(tmp_path, name):
    (tmp_path / name).write_text('{"version": 1}')
    with pytest.raises(UserError, match="another"):
        pretrain(small_config(), tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_a_folder_in_use_is_refused(unfinished):
    with filelock.FileLock(unfinished / ".lock"), pytest.raises(UserError, match="Another job"):
        pretrain(small_config(**SAVING), unfinished)


def test_divergence_stops_the_run_and_keeps_the_last_good_checkpoint(tmp_path):
    runaway = {"train__learning_rate": 10, "train__weight_decay": 10, "train__warmup": 0, "train__steps": 60}
    with pytest.raises(Diverged, match="not a number at step"):
        pretrain(small_config(**runaway, train__checkpoint_every=2, train__log_every=1), tmp_path)
    assert logged(tmp_path)[-1]["step"] >= saved_steps(tmp_path)[-1] > 2
    assert all(np.isfinite(x).all() for x in jax.tree.leaves(weights(tmp_path, saved_steps(tmp_path)[-1])))
    assert (tmp_path / "failure.json").exists() and not (tmp_path / "result.json").exists()


def test_too_little_room_is_known_before_training(tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: shutil._ntuple_diskusage(1000, 900, 100))
    with pytest.raises(UserError, match="Make room"):
        pretrain(small_config(), tmp_path)
    assert not (tmp_path / "metrics.jsonl").exists()


def test_a_save_that_fails_in_the_background_is_noticed_and_loses_nothing(finished, tmp_path, monkeypatch):
    save, wait = ocp.JsonCheckpointHandler._save_fn, ocp.CheckpointManager._wait_for_checkpointers

    async def full_at_step_6(handler, content, *rest):
        if content["step"] == 6:
            raise OSError(errno.ENOSPC, "No space left on device")
        await save(handler, content, *rest)

    def wait_late(manager):
        """Orbax's thread prunes unless it meets the error itself. The loop gets every chance to take it first."""
        time.sleep(1.0 * (threading.current_thread() is not threading.main_thread()))
        wait(manager)

    monkeypatch.setattr(ocp.JsonCheckpointHandler, "_save_fn", full_at_step_6)
    monkeypatch.setattr(ocp.CheckpointManager, "_wait_for_checkpointers", wait_late)
    after_step(monkeypatch, 7, lambda: time.sleep(0.5))
    with pytest.raises(UserError, match="No space left on device. Earlier ones are intact"):
        pretrain(small_config(**SAVING | {"train__keep_checkpoints": 1}), tmp_path / "full")
    monkeypatch.undo()
    # In a copy, because Orbax's threads may still be writing the failed checkpoint.
    workdir = shutil.copytree(tmp_path / "full", tmp_path / "mended", ignore=shutil.ignore_patterns("*-tmp"))
    assert saved_steps(workdir) == [3]
    pretrain(small_config(**SAVING), workdir)
    assert_same_run(workdir, finished)


def test_a_corpus_too_small_for_an_exam_still_trains(tmp_path, capsys):
    (tmp_path / "few.txt").write_text("The cat sat. It slept.\n\nA dog ran. It barked.\n")
    result = pretrain(small_config(data__source=tmp_path / "few.txt"), tmp_path / "run")
    assert result["metrics"] == {} and result["step"] == 6 and "no exam" in capsys.readouterr().err


@pytest.mark.parametrize("sentences, is_said", [(3, True), (400, False)])
def test_an_exam_of_few_tokens_is_announced(tmp_path, sentences, is_said):
    documents = (f"Tale {n} begins. " + "The cat sat on the old mat and slept there. " * sentences for n in range(25))
    (tmp_path / "few.txt").write_text("\n\n".join(documents))
    notes = preview(small_config(data__source=tmp_path / "few.txt"))["notes"]
    assert any("held-out tokens" in note for note in notes) == is_said


def test_the_exam_is_the_same_whatever_was_trained_on(tmp_path):
    """At a vanishing learning rate the weights are the same, so the scores must be."""
    frozen = {"train__learning_rate": 1e-30, "train__steps": 1, "exam__rows": 11}
    other = {"mask__shares": "0/50/50", "mask__unit": "span", "objective__sentence": "sop", "train__batch_size": 3}
    one, two = (pretrain(small_config(**frozen | arm), tmp_path / str(len(arm))) for arm in ({}, other))
    assert one["metrics"] == pytest.approx(two["metrics"], rel=1e-5)
    assert {"mlm_loss", "mlm_loss_40", "mlm_accuracy_words", "nsp_accuracy", "sop_accuracy"} < set(one["metrics"])


def test_four_devices_train_as_one_does_and_resume_on_one(finished, tmp_path):
    four = os.environ | {"JAX_NUM_CPU_DEVICES": "4"}
    result = run_json("pretrain", *flags(**SAVING, train__micro_batches=2), f"--workdir={tmp_path}", env=four)
    assert json.loads((tmp_path / "config.json").read_text())["devices"] == "4 x cpu"
    assert logged(tmp_path) == [pytest.approx(line, rel=1e-4) for line in logged(finished)]
    assert result["metrics"] == pytest.approx(json.loads((finished / "result.json").read_text())["metrics"], rel=1e-4)

    for path in ("checkpoints/7", "checkpoints/6"):
        shutil.rmtree(tmp_path / path)
    (tmp_path / "result.json").unlink()
    assert pretrain(small_config(**SAVING), tmp_path)["metrics"] == pytest.approx(result["metrics"], rel=1e-4)


def test_sigterm_ends_the_command_with_one_message_and_a_checkpoint(tmp_path):
    command = bert_jax_command("pretrain", *flags(train__steps=1_000_000), f"--workdir={tmp_path}")
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        while not (tmp_path / "metrics.jsonl").exists() and process.poll() is None:
            time.sleep(0.05)
        process.terminate()
        errors = process.communicate()[1]
    assert process.returncode == 128 + signal.SIGTERM and "Traceback" not in errors
    assert f"Saved step {saved_steps(tmp_path)[-1]} " in errors.splitlines()[-1]
