"""model.kernels where there is no GPU. The kernels themselves are tested in tests/kernels."""

import json
import shutil
import subprocess
import sys

import pytest
from support import small_config, small_run

from bert_jax import finetune, pretrain, sweep
from bert_jax.errors import UserError
from bert_jax.model.kernels import choice
from bert_jax.pretrained.load import load_model
from bert_jax.pretraining.start import config_from
from bert_jax.tasks.task import Task


def test_kernels_without_a_gpu_are_refused_before_anything_is_written(tmp_path):
    (tmp_path / "rows.csv").write_text("text,label\n" + "the end,a\nthe start,b\n" * 10)
    files, config = dict.fromkeys(("train", "eval"), str(tmp_path / "rows.csv")), small_config(model__kernels=True)
    task, rates = Task("classify", **files, settings={"model.kernels": True}), {"mask.rate": [0.15, 0.3]}
    for command in (
        lambda workdir: pretrain(config, workdir),
        lambda workdir: sweep(workdir, config=config, vary=rates),
        lambda workdir: sweep(workdir, config=small_config(), vary=rates, tasks=[task]),
        lambda workdir: finetune(small_run(), task, workdir),
    ):
        with pytest.raises(UserError, match="needs an NVIDIA GPU.*model.kernels=false"):
            command(tmp_path / "run")
        assert not (tmp_path / "run").exists()


def test_kernels_without_jax_triton_are_refused(monkeypatch, tmp_path):
    monkeypatch.setattr(choice, "compute_capability", lambda: 90)
    monkeypatch.setitem(sys.modules, "jax_triton", None)
    with pytest.raises(UserError, match=r"needs jax-triton.*`cuda` extra"):
        pretrain(small_config(model__kernels=True), tmp_path)


def test_a_run_that_used_kernels_resumes_and_loads_without_them(tmp_path):
    run = shutil.copytree(small_run(), tmp_path / "run")
    record = json.loads((run / "config.json").read_text())
    assert record["kernels"] == {"attention": "plain", "norm": "plain", "activation": "plain"}
    record["config"]["model"]["kernels"] = True
    (run / "config.json").write_text(json.dumps(record))
    (run / "result.json").unlink()
    assert pretrain(small_config(), run)["step"] == 6
    assert load_model(run).sentence_vectors(["The end."]).shape == (1, 32)
    assert not config_from(run).model.kernels


def test_the_plain_path_imports_no_kernel(request):
    code = "import sys, support; support.network_and_batch(); print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", code], cwd=request.path.parents[1], text=True).split()
    assert "bert_jax.model.encoder" in imported and not {"triton", "jax_triton"} & set(imported)
