"""Every objective goes through the one loop: it learns, it resumes exactly, and it runs on several devices."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest
from support import SMALL, dotted, logged, small_config

from bert_jax import load_config, pretrain, preview

OBJECTIVES = {
    "albert": ("albert:toy", {"model__layers": 2, "model__embedding_width": 16}),
    "spanbert": ("spanbert:toy", {"mask__final_rate": 0.1}),
    "electra": ("electra:toy", {}),
    "left_to_right": ("modern:toy", {"objective__token": "clm"}),
    "cbow": ("bert:toy", {"model__block": "cbow"}),
}
STEPS = {"train__steps": 6, "train__checkpoint_every": 3, "train__log_every": 1}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("objectives")
    for name, (preset, settings) in OBJECTIVES.items():
        pretrain(small_config(preset, **settings, **STEPS), folder / name)
    return folder


@pytest.mark.parametrize(
    ("name", "present", "absent"),
    [
        ("albert", {"mlm_loss", "nsp_accuracy", "sop_accuracy"}, {"boundary_loss"}),
        ("spanbert", {"mlm_loss", "mlm_loss_spans", "boundary_loss"}, {"nsp_accuracy", "sop_accuracy"}),
        ("electra", {"generator_loss", "rtd_loss", "rtd_prior_loss"}, {"mlm_loss", "mlm_loss_40", "nsp_accuracy"}),
        ("left_to_right", {"clm_loss", "unigram_loss"}, {"mlm_loss", "mlm_loss_words"}),
        ("cbow", {"mlm_loss", "mlm_loss_pairs"}, {"nsp_accuracy"}),
    ],
)
def test_a_score_that_an_arm_cannot_have_is_absent(runs, name, present, absent):
    scores = set(json.loads((runs / name / "result.json").read_text())["metrics"])
    assert present <= scores and not absent & scores


@pytest.mark.parametrize("name", OBJECTIVES)
def test_it_resumes_exactly(runs, name, tmp_path, capsys):
    preset, settings = OBJECTIVES[name]
    workdir = shutil.copytree(runs / name, tmp_path / name, ignore=shutil.ignore_patterns("6", "result.json"))
    pretrain(small_config(preset, **settings, **STEPS), workdir)
    assert f"Resuming from {workdir}/checkpoints/3." in capsys.readouterr().err
    assert logged(workdir) == logged(runs / name)


def test_they_train_on_four_devices_as_on_one(runs, tmp_path):
    script = (
        "import json, sys, bert_jax.pretraining.exam\n"
        "bert_jax.pretraining.exam.PAPERS = ()  # the learning curve is enough, and compiles less\n"
        "for name, (preset, settings) in json.loads(sys.argv[1]).items():\n"
        "    bert_jax.pretrain(bert_jax.load_config(preset, settings), name)"
    )
    plan = {name: (preset, SMALL | dotted(settings | STEPS)) for name, (preset, settings) in OBJECTIVES.items()}
    four = os.environ | {"JAX_NUM_CPU_DEVICES": "4"}
    subprocess.run([sys.executable, "-c", script, json.dumps(plan)], cwd=tmp_path, env=four, check=True)
    for name in OBJECTIVES:
        assert logged(tmp_path / name) == [pytest.approx(line, rel=1e-3) for line in logged(runs / name)]


@pytest.mark.parametrize("name", OBJECTIVES)
def test_preview_shows_it(name):
    preset, settings = OBJECTIVES[name]
    shown = preview(small_config(preset, **settings), rows=3)
    assert len(shown["rows"]) == 3 and all(row["targets"] for row in shown["rows"])
    assert shown["rates"]["targets"] == pytest.approx(
        {"left_to_right": 1, "spanbert": 0.125}.get(name, 0.15), abs=0.005
    )


REAL_TEXT = {"data.vocab_size": 1024, "train.steps": 500, "exam.rows": 256, "exam.every": 1500}
LONGER_ON_SHORT_ROWS = {"data.length": 16, "train.batch_size": 64, "train.steps": 1500, "train.learning_rate": 4e-3}


@pytest.mark.outside
@pytest.mark.parametrize(
    ("settings", "score", "trivial", "margin"),
    [
        ({}, "mlm_loss", "unigram_loss", 0.3),
        ({"objective.token": "clm"}, "clm_loss", "unigram_loss", 0.5),
        ({"model.block": "cbow", "model.window": 2}, "mlm_loss", "unigram_loss", 0.3),
        ({"objective.token": "rtd", "mask.rate": 0.15} | LONGER_ON_SHORT_ROWS, "rtd_loss", "rtd_prior_loss", 0.02),
        ({"objective.span_boundary": True, "mask.unit": "ngram"}, "boundary_loss", "unigram_loss", 0.1),
    ],
)
def test_on_real_text_it_beats_its_trivial_baseline(corpora, tmp_path, settings, score, trivial, margin):
    source = {"data.source": corpora / "en/wikipedia-00.jsonl.xz"}
    scores = pretrain(load_config("modern:toy", REAL_TEXT | source | settings), tmp_path)["metrics"]
    assert scores[score] < scores[trivial] - margin


@pytest.mark.outside
@pytest.mark.parametrize(
    "tokenizer", ["google/bert_uncased_L-2_H-128_A-2", "FacebookAI/roberta-base", "albert/albert-base-v2"]
)
def test_whole_words_work_with_any_tokenizer(corpora, tokenizer):
    settings = {"data.source": corpora / "native/wikiextractor", "data.tokenizer": tokenizer, "mask.unit": "word"}
    shown = preview(load_config("tiny", settings), rows=200)
    assert shown["rates"]["targets"] == pytest.approx(0.15, abs=0.005)
    inner_pieces = 0
    for row in shown["rows"]:
        for at, (before, token) in enumerate(zip(row["original"], row["original"][1:], strict=False), 1):
            continues = (
                token.startswith("##")
                if "google" in tokenizer
                else token.isascii() and token.isalpha() and token.islower()
            )
            if continues and re.fullmatch("[#Ġ▁]*[A-Za-z]+", before):
                inner_pieces += at in row["targets"]
                assert (at in row["targets"]) == (at - 1 in row["targets"])
    assert inner_pieces > 50
