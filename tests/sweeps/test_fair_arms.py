import json
import shlex

import pytest
from support import SMALL, flags, logged

from bert_jax import UserError, pretrain, sweep
from bert_jax.cli.main import run
from bert_jax.config.presets import load_config

SHARES = {"mask.shares": ["80/10/10", "100/0/0"]}
FRAGILE = SMALL | {"train.weight_decay": 10, "train.steps": 30}  # diverges at a rate of 5 or more


def read(path):
    return json.loads(path.read_text())


def test_equal_flops_and_the_dry_run_agree_with_what_runs_count(tmp_path, capsys):
    settings = flags(train__steps=20, objective__sentence="none")
    arguments = ["sweep", *settings, "--vary=objective.token=mlm,rtd", "--equal_flops", "--seeds=1"]
    arguments += ["--learning_rates=1e-3,3e-3", f"--workdir={tmp_path}/s", "--json"]
    assert run([*arguments, "--dry_run"]) == 0 and not (tmp_path / "s").exists()
    listed = json.loads(capsys.readouterr().out)["runs"]
    assert listed[1]["differences"] == {"objective.token": "rtd", "train.steps": listed[1]["steps"]}

    assert run(arguments) == 0
    mlm, rtd = arms = json.loads(capsys.readouterr().out)["arms"]
    assert mlm["step"] == 20 > rtd["step"] and abs(rtd["flops"] - mlm["flops"]) <= rtd["flops"] / rtd["step"] / 2
    for planned, arm in zip(listed, arms, strict=True):
        assert (planned["steps"], planned["flops"], planned["to_do"]) == (arm["step"], arm["flops"], ["pre-training"])
        assert planned["tokens"] == pytest.approx(arm["tokens"], rel=0.02)
    record = read(tmp_path / "s/sweep.json")
    assert record["equal_flops"] and {"train.steps", "train.learning_rate"} < set(record["varied"])
    trial = logged(tmp_path / "s/objective.token=rtd/trials/rate-0.001")[-1]
    assert record["arms"][1]["learning_rates"]["tried"][0]["loss"] == trial["tune/generator_loss"]

    assert run([*shlex.split(record["command"])[1:], "--dry_run", "--json"]) == 0
    again = json.loads(capsys.readouterr().out)
    assert [x["to_do"] for x in again["runs"] + again["trials"]] == [[]] * 6 and not again["flops_to_do"]


def test_a_rate_is_picked_on_the_tuning_half_with_a_seed_of_its_own(tmp_path):
    def go(rates, **options):
        return sweep(tmp_path / "s", None, "toy", FRAGILE, SHARES, 1, learning_rates=rates, **options)

    result = go([10, 1e-3, 1e-6])
    assert not result.failures and [arm["seeds"] for arm in result.arms] == [[0], [0]]
    pick = read(tmp_path / "s/sweep.json")["arms"][0]["learning_rates"]
    seed = read(tmp_path / "s/mask.shares=80-10-10/trials/rate-0.001/config.json")["config"]["seed"]
    pretrain(load_config("toy", FRAGILE | {"seed": seed, "train.learning_rate": 1e-3}), tmp_path / "alone")
    slow, good, diverged = (trial["loss"] for trial in pick["tried"])
    assert seed != 0 and good == logged(tmp_path / "alone")[-1]["tune/mlm_loss"] < slow and diverged is None
    used = {read(path)["config"]["train"]["learning_rate"] for path in tmp_path.glob("s/*/seed-0/config.json")}
    assert used == {pick["chosen"]} == {1e-3}

    assert [x["learning_rate"] for x in go([1e-3, 1e-6, 1e-5], dry_run=True).trials if x["to_do"]] == [1e-5, 1e-5]
    with pytest.raises(UserError, match="pick 1e-06 for .* whose runs have used 0.001"):
        go([10, 1e-6])


def test_an_arm_whose_every_rate_diverges_is_shown_as_failed(tmp_path):
    result = sweep(tmp_path, None, "toy", FRAGILE, {"mask.shares": ["80/10/10"]}, 1, learning_rates=[9, 10])
    assert len(result.failures) == 1 and "No learning rate was picked" in result.arms[0]["failed"][0]["error"]


def test_the_first_plan_stands_once_a_run_has_finished(tmp_path):
    def go(seeds, **options):
        result = sweep(tmp_path, None, "toy", SMALL, SHARES, seeds, **options)
        record = read(tmp_path / "sweep.json")
        return result.chosen_afterwards, [record[key] for key in ("planned_seeds", "seeds", "metric", "margin")]

    assert go(5, metric="nsp_loss", shard="10/11")[1] == [[0, 1, 2, 3, 4]] * 2 + ["nsp_loss", None]  # trains nothing
    assert go(1, metric="mlm_accuracy", margin=0.02) == ([], [[0], [0], "mlm_accuracy", 0.02])
    assert go(2, metric="mlm_loss", margin=0.1) == (["metric", "margin"], [[0], [0, 1], "mlm_accuracy", 0.02])


def test_arms_go_on_from_a_model(tmp_path):
    pretrain(load_config("toy", SMALL), tmp_path / "model")
    options = {"model": tmp_path / "model", "settings": {"train.steps": 2}, "seeds": 1}
    with pytest.raises(UserError, match="Arm 'model.layers=2': model.layers is 2 here, and 1 in"):
        sweep(tmp_path / "s", vary={"model.layers": [1, 2]}, **options)
    assert not (tmp_path / "s").exists()
    sweep(tmp_path / "s", vary=SHARES, **options)
    before = [read(path)["metrics_before"] for path in tmp_path.glob("s/*/seed-0/result.json")]
    assert before == [read(tmp_path / "model/result.json")["metrics"]] * 2
