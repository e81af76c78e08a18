"""What a run tells about its input, and about its end."""

import json

import pytest
from support import flags, small_run

from bert_jax.cli.main import run
from bert_jax.errors import Diverged


def test_a_run_records_its_rates_its_cost_and_its_wait_for_input():
    result = json.loads((small_run() / "result.json").read_text())
    rates = {"targets": 0.15, "masked": 0.8, "random": 0.1, "unchanged": 0.1, "broken_pairs": 0.5}
    assert {name: result["rates"][name] for name in rates} == pytest.approx(rates, abs=0.015)
    last = json.loads((small_run() / "metrics.jsonl").read_text().splitlines()[-1])
    assert all(last[name] == result[name] > 0 for name in ("tokens", "targets", "flops", "seconds", "input_seconds"))
    assert 0.12 < result["targets"] / result["tokens"] < 0.15  # special tokens count too


def test_a_run_that_diverges_ends_with_status_1(tmp_path, monkeypatch, capsys):
    def diverge(*_):
        raise Diverged("not a number")

    monkeypatch.setattr("bert_jax.pretraining.job.train", diverge)
    assert run(["pretrain", *flags(), f"--workdir={tmp_path}"]) == 1
    assert "error: not a number" in capsys.readouterr().err
