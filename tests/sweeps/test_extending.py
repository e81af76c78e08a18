"""Runs the examples of docs/extending.md as they are printed."""

import json
import pathlib
import re
import shutil
import subprocess

import pytest
from support import SMALL, bert_jax_command, flags, logged

import bert_jax
from bert_jax.config.presets import shipped


@pytest.fixture
def example(request):
    def find(heading, language):
        section = (request.config.rootpath / "docs/extending.md").read_text().partition(f"## {heading}\n")[2]
        code = re.search(rf"```{language}\n(.*?)```", section, re.DOTALL)[1]
        assert code.count("\n") < 40
        return code

    return find


def test_a_new_experiment(tmp_path, example):
    (tmp_path / "mine.py").write_text(example("An experiment", "python"))
    result = bert_jax.sweep(tmp_path / "s", tmp_path / "mine.py", "toy", SMALL, seeds=1)
    assert not result.failures and [arm["seeds"] for arm in result.arms] == [[0], [0]]


def test_a_new_task(tmp_path, example, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text(example("A task", "python"))
    rows = "".join(f"Then Ann kept {number} seeds.,{'keep' if number % 2 else 'return'}\n" for number in range(40))
    (tmp_path / "reviews.csv").write_text(f"comment,verdict\n{rows}")
    result = bert_jax.sweep("s", "mine.py", "toy", SMALL, seeds=1)
    assert not result.failures and result.metric == "reviews/macro_f1"
    assert all(result.metric in arm["metrics"] for arm in result.arms)


def test_a_new_objective(tmp_path, example):
    shutil.copytree(pathlib.Path(bert_jax.__file__).parent, tmp_path / "bert_jax")
    shutil.copytree(shipped("configs")["toy"].parent, tmp_path / "configs")
    for name, hunk in re.findall(r"^\+\+\+ (\S+)\n((?:(?!\+\+\+).*\n)+)", example("An objective", "diff"), re.M):
        path = tmp_path / name
        old, new = ("".join(x[1:] for x in hunk.splitlines(True) if x[0] in kept) for kept in (" -", " +"))
        text = path.read_text() if old else ""
        assert text.count(old) == 1, f"{name} no longer has {old}"
        path.write_text(text.replace(old, new))

    settings = flags(objective__bag_of_words=True, train__steps=40, data__held_out=0)
    command = bert_jax_command("pretrain", *settings, "--workdir=run", "--json")
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    losses = [line["train/bag_loss"] for line in logged(tmp_path / "run")]
    assert json.loads(done.stdout)["step"] == 40 and losses[-1] < losses[0] - 0.2
