import json
import subprocess
import sys

import pytest
from reports.made_up import UNIGRAM, exam, write_run, write_sweep

from bert_jax.errors import UserError
from bert_jax.reports.build import report

FILES = ("report.md", "report.html", "results.csv", "table.tex")
pytestmark = pytest.mark.usefixtures("undrawn")


def strict_json(result):
    return json.loads(json.dumps(result.to_json(), allow_nan=False))


def row_of(result, name):
    return next(line for line in result.text.splitlines() if line.startswith(f"{name} ")).split()


def test_a_finished_sweep(tmp_path):
    arms = {"base": [3.0, 3.2, 3.4], "low": [2.5, 2.71, 2.89], "same": [3.1, 3.1, 3.4]}
    result = report(write_sweep(tmp_path, arms))
    record = strict_json(result)
    base, low, same = (arm["metrics"] for arm in record["arms"])
    assert [scores["mlm_loss"]["verdict"] for scores in (base, low, same)] == [None, "better", "inconclusive"]
    assert base["mlm_loss"]["difference"] is None
    assert low["mlm_loss"]["difference"] == pytest.approx({"mean": -0.5, "low": -0.5248, "high": -0.4752}, abs=1e-4)
    assert (low["unigram_loss"]["difference"], low["unigram_loss"]["verdict"]) == (None, None)
    expected = {"name": "low", "settings": {"mask.rate": 0.16}, "seeds": [0, 1, 2], "epochs": 2, "on_plateau": False}
    assert expected.items() <= record["arms"][1].items()

    assert " ".join(row_of(result, "low")) == "low 3 2.700 ± 0.485 -0.500 ± 0.025 better"
    assert row_of(result, "word frequencies")[-1] == "6.500"
    assert '"low" is better (-0.500 ± 0.025)' in result.answer and "downstream scores decide" in result.answer
    assert record["report"] == str(tmp_path / "report.html") and result.text.endswith(record["report"])
    assert result.answer.startswith("The exam cannot decide") and "add --tasks=" in result.answer
    assert "could have shown a difference of about 0.46 " in result.answer
    markdown = (tmp_path / "report.md").read_text(encoding="utf-8")
    assert "| low | 0.16 |" in markdown and "| low | random_pairs | 1,000 | 2 | 4M | 600k | 3.60e+13 | 6 |" in markdown
    assert not any(word in markdown for word in ("synthetic", "†", "‡", "afterwards", "versions of the code", "skip"))


def test_a_sweep_under_way_shows_every_run(tmp_path):
    arms = {
        "base": [3.0, {"state": "unfinished"}, None],
        "wild": [{"state": "out of memory"}, float("nan"), 2.0],
        "later": [],
    }
    sweep = write_sweep(tmp_path, arms)
    with (sweep / "arm0/seed-1/metrics.jsonl").open("a") as log:
        log.write('{"step": 520, "tok')
    result = report(sweep)
    base, wild, later = strict_json(result)["arms"]
    assert (base["seeds"], base["unfinished"]) == ([0], [1, 2])
    assert wild["failed"] == [
        {"seed": 0, "error": "out of memory"},
        {"seed": 1, "error": "diverged: mlm_loss is not a number"},
    ]
    assert (later["metrics"], later["tokens"], later["on_plateau"]) == ({}, None, None)
    assert "No verdict" in result.answer and "2 of 9" in result.answer
    assert "1/3" in row_of(result, "wild") and "out of memory" in result.text
    assert "| base | 1 | 500 | c0c0c0c0 | unfinished |" in (sweep / "report.md").read_text(encoding="utf-8")
    assert "\nlater," in (sweep / "results.csv").read_text()


def test_a_sweep_that_has_not_begun(tmp_path):
    result = report(write_sweep(tmp_path / "sweep", {"a": [], "b": []}), out=tmp_path / "out")
    assert result.answer == "No answer: no run has finished."
    assert (tmp_path / "out/report.html").exists() and not (tmp_path / "sweep/report.html").exists()


def test_one_seed_gives_no_interval_and_no_verdict(tmp_path):
    score = strict_json(report(write_sweep(tmp_path, {"a": [3], "b": [2]}, seeds=1)))["arms"][1]["metrics"]["mlm_loss"]
    difference = {"mean": -1, "low": None, "high": None}
    assert {name: x for name, x in score.items() if x} == {"mean": 2, "seeds": 1, "pairs": 1, "difference": difference}


def loose(tmp_path, *arms):
    """Run folders, for arms given as lists of metrics."""
    return [
        write_run(tmp_path / f"{index}-{seed}", seed, metrics, settings={"model.layers": index + 1})
        for index, arm in enumerate(arms)
        for seed, metrics in enumerate(arm)
    ]


@pytest.mark.parametrize("name", ["mlm_loss", "clm_loss", "generator_loss"])
def test_the_plateau_ends_a_fifth_below_word_frequencies(tmp_path, name):
    arms = [[{name: share * UNIGRAM, "unigram_loss": UNIGRAM}] for share in (0.81, 0.79)]
    result = report(*loose(tmp_path, *arms))
    assert [arm["on_plateau"] for arm in result.arms] == [True, False]
    assert row_of(result, "model.layers=1")[1] == "†" and result.notes[0].startswith("†")


@pytest.mark.parametrize("losses", [(6.3, 6.0), (6.3, 3.0), (3.0, 6.3)])
def test_the_plateau_crowns_no_winner(tmp_path, losses):
    result = report(*loose(tmp_path, *([exam(loss + seed * loss / 999) for seed in range(3)] for loss in losses)))
    assert result.arms[1]["metrics"]["mlm_loss"]["verdict"] in ("better", "worse")
    assert "plateau" in result.answer and "measures nothing" in result.answer
    assert "better" not in result.answer and "worse" not in result.answer


@pytest.mark.parametrize("sop, is_said", [(0.55, True), (0.7, False)])
def test_a_sentence_task_that_was_not_learned_is_said(tmp_path, sop, is_said):
    write_run(tmp_path / "a", metrics=exam(3.0, nsp_accuracy=0.9, sop_accuracy=0.5))
    scores = exam(3.0, nsp_accuracy=0.9, sop_accuracy=sop)
    write_run(tmp_path / "b", metrics=scores, settings={"objective.sentence": "sop"})
    answer = report(tmp_path / "a", tmp_path / "b").answer
    assert ("near chance" in answer) == ('near chance for "objective.sentence=sop", so' in answer) == is_said


def test_one_collapsed_seed_is_named(tmp_path):
    result = report(*loose(tmp_path, [exam(3.0), exam(6.4), exam(3.0)]))
    assert "stayed on the word-frequency plateau" in result.notes[0] and "(seed 1)" in result.notes[0]


def test_a_score_that_an_arm_cannot_have_is_absent(tmp_path):
    electra = {"rtd_loss": 0.2, "generator_loss": 4.0, "unigram_loss": UNIGRAM}
    result = report(*loose(tmp_path, [exam(3.0)] * 2, [electra] * 2), out=tmp_path / "out")
    assert set(result.arms[1]["metrics"]) == set(electra)
    assert result.arms[1]["metrics"]["generator_loss"]["difference"] is None
    assert "generator_loss" in result.text and "No arm can be compared" in result.answer


def test_runs_with_no_exam(tmp_path):
    result = report(*loose(tmp_path, [{}, {}]))
    assert result.arms[0]["metrics"] == {} and result.arms[0]["seeds"] == [0, 1]
    assert "no exam" in result.answer and "too small" in result.notes[0]


def test_loose_runs_are_grouped_and_count_once(tmp_path):
    wide = {"settings": {"model.width": 64}}
    first = write_run(tmp_path / "a", 0, exam(2.0), **wide)
    others = [
        write_run(tmp_path / "b", 0, state="unfinished"),
        write_run(tmp_path / "c", 0, exam(4.0)),
        write_run(tmp_path / "d", 1, exam(3.0), **wide),
        write_run(tmp_path / "copy", 1, exam(1.0), **wide),
    ]
    before = sorted(tmp_path.rglob("*"))
    result = report(first, *others, f"{first}/")
    found = [(arm["name"], arm["seeds"], arm["metrics"]["mlm_loss"]["mean"]) for arm in result.arms]
    assert found == [("model.width=64", [0, 1], 2.5), ("model.width=768", [0], 4.0)]
    assert sum("not counted" in note for note in result.notes) == 2
    assert result.to_json()["report"] is None and sorted(tmp_path.rglob("*")) == before


def test_two_corpora_are_two_arms_once_allowed(tmp_path):
    runs = write_run(tmp_path / "a"), write_run(tmp_path / "b", data={"fingerprint": "ee"})
    with pytest.raises(UserError, match="--allow=data"):
        report(*runs, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()
    result = report(*runs, allow=["data"])
    assert [arm["name"] for arm in result.arms] == ["data=aaaaaaaaaaaa", "data=ee"]
    assert "--allow for data" in result.answer


def test_synthetic_text_skipped_text_and_mixed_code_are_told(tmp_path):
    data = {"synthetic": True, "skipped_tokens": 500_000}
    result = report(write_sweep(tmp_path, {"a": [{"data": data}, {"data": data, "code": "d1" * 16}]}, seeds=2))
    assert "corpus is synthetic" in result.answer and result.to_json()["synthetic"]
    assert all("synthetic" in (tmp_path / name).read_text(encoding="utf-8") for name in FILES)
    assert any("500k" in note and "25%" in note for note in result.notes)
    assert any('d1d1d1d1 made "a" (seed 1)' in note for note in result.notes)


def test_wrong_folders_get_one_clear_message(tmp_path):
    sweep, damaged = write_sweep(tmp_path / "sweep", {"a": [3]}), write_run(tmp_path / "damaged")
    (damaged / "result.json").write_text('{"version": 1}')
    cases = [
        ((), "Name a sweep folder"),
        ((tmp_path / "absent",), "absent does not exist"),
        ((tmp_path,), "has no config.json or sweep.json"),
        ((sweep / "sweep.json",), "has no config.json or sweep.json"),
        ((sweep, damaged), "is a sweep"),
        ((damaged,), 'result.json has no "step"'),
    ]
    for paths, message in cases:
        with pytest.raises(UserError, match=message):
            report(*paths)


def test_a_report_without_files_imports_nothing_heavy(tmp_path):
    code = "import sys; from bert_jax.reports.build import report; report(sys.argv[1]); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code, write_run(tmp_path)], text=True).split()
    assert not {"jax", "matplotlib", "scipy.stats"} & set(modules)


def test_electra_arms_are_not_ranked_on_a_paper_that_each_sets_itself(tmp_path):
    def runs(rtd_loss):
        scores = {"generator_loss": 4.0, "unigram_loss": UNIGRAM}
        return [{"metrics": scores | {"rtd_loss": rtd_loss + seed / 1000}} for seed in range(3)]

    write_sweep(tmp_path, {"a": runs(0.3), "b": runs(0.1)})
    result = report(tmp_path)
    assert result.arms[1]["metrics"]["rtd_loss"]["verdict"] is None and "not the model" in result.answer


def test_the_answer_says_when_arms_saw_unequal_text(tmp_path):
    write_sweep(tmp_path, {"a": [3.0, 3.1, 3.2], "b": [2.0, 2.2, 2.1]})
    assert "unequal" not in report(tmp_path).answer
    for path in tmp_path.glob("arm1/*/result.json"):
        path.write_text(json.dumps(json.loads(path.read_text()) | {"tokens": 4_400_000}))
    assert "unequal numbers of tokens" in report(tmp_path).answer


def test_an_arm_that_has_learned_whole_words_is_not_on_the_plateau(tmp_path):
    write_run(tmp_path, metrics={"mlm_loss": UNIGRAM + 1, "mlm_loss_words": 4.0, "unigram_loss": UNIGRAM})
    assert report(tmp_path).arms[0]["on_plateau"] is False
