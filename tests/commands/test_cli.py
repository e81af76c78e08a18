import json
import re
import subprocess
import sys

import pytest
from support import flags

from bert_jax.cli.main import run
from bert_jax.config.schema import FIELDS

VARY = "--vary=mask.shares=80/10/10,100/0/0"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["pretrian"], "Did you mean pretrain?"),
        (["pretrain", *flags()], "--workdir is required"),
        (["preview", "--config.mask.rat=0.2"], "Did you mean --config.mask.rate?"),
        (["preview", *flags(), "config.mask.rate=0.4"], "Unexpected argument 'config.mask.rate=0.4'"),
        (["preview", *flags(), "--config.data.lowercase", "false"], "Unexpected argument 'false'"),
        (["preview", *flags(mask__rate=15)], "For 15%, write 0.15"),
        (["preview", *flags(), "--rows=many"], "--rows"),
        (["preview", *flags(), "--rows=-1"], "--rows"),
        (["preview", *flags(data__source="missing.txt")], "missing.txt"),
        (["preview", *flags(data__source="one.txt")], "needs at least two documents"),
        (["preview"], "data.source is not set"),
        (["pretrain", *flags(), "--workdir=one.txt"], "is a file"),
        (["pretrain", *flags(), "--workdir=one.txt/run"], "one.txt is a file"),
        (["pretrain", *flags(data__source="."), "--workdir=."], "lies in data.source"),
        (["sweep", *flags(data__source="."), "--workdir=runs/s", VARY], "lies in"),
        (["sweep", *flags(data__source="one.txt", objective__sentence="none"), "--workdir=s", VARY], "Nothing could"),
        (["sweep", *flags(), "--workdir=s", VARY, "--tasks=rows.csv"], "write KIND=rows.csv"),
        (["sweep", *flags(), "--workdir=s", VARY, "--tasks=classify=rows.csv"], "Task(label_column=...)"),
        (["sweep", *flags(), "--workdir=s", VARY, "--tasks=classify=row.csv"], "--tasks: nothing is at"),
        (["preview", "--data=one.txt"], "--config.data.source"),
        (["launch", "slurm", "pretrain", "--config=base"], "lone --"),
        (["sweep", *flags(), "--workdir=s", "--vary=mask.rate"], "--vary=mask.rate"),
        (["report"], "FOLDER"),
        (["report", "nowhere"], "nowhere"),
    ],
)
def test_a_mistake_gets_one_message_and_status_2(arguments, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "one.txt").write_text("Only one document is here. It has two sentences.\n")
    (tmp_path / "rows.csv").write_text("text,verdict,note\ngood,yes,a\nbad,no,b\n")
    assert run(arguments) == 2
    out, err = capsys.readouterr()
    assert not out and err.count("error: ") == 1 and message in err.splitlines()[-1]


def test_version(capsys):
    assert run(["--version"]) == 0 and re.fullmatch(r"bert_jax \d+\.\d+\.\d+\n", capsys.readouterr().out)


def test_a_run_that_would_learn_its_text_by_heart_is_announced(capsys):
    for steps, is_said in ((1000, False), (10**6, True)):
        assert run(["preview", *flags(train__steps=steps)]) == 0
        assert ("by heart" in capsys.readouterr().out) == is_said


def test_help_lists_every_setting(capsys):
    assert run(["pretrain", "--help"]) == 0
    text = capsys.readouterr().out
    assert all(f"--config.{name}=" in text for name in FIELDS)


def test_preview_as_json_and_in_colour(capsys, monkeypatch):
    assert run(["preview", *flags(mask__shares="100/0/0"), "--rows=4", "--json"]) == 0
    rows = json.loads(capsys.readouterr().out)["rows"]
    assert len(rows) == 4
    for row in rows:
        assert row["input"] == ["[MASK]" if at in row["targets"] else t for at, t in enumerate(row["original"])]
        assert row["segments"].index(1) == row["original"].index("[SEP]") + 1 and row["sentence_label"] in (0, 1)

    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.delenv("NO_COLOR", raising=False)
    run(["preview", *flags(mask__shares="100/0/0")])
    text = capsys.readouterr().out
    assert f"\033[1;33m{{[MASK]→{rows[0]['original'][rows[0]['targets'][0]]}}}" in text
    assert "targets 15.0%, masked 100.0%" in text and "synthetic" in text


def test_commands_that_need_no_model_do_not_load_jax():
    script = (
        "import sys; from bert_jax.cli.main import run\n"
        "assert [run([command, *sys.argv[1:]]) for command in ('prepare', 'preview', '--help')] == [0, 0, 0]\n"
        "assert 'jax' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, *flags()], check=True, capture_output=True)
