import shutil

import pytest
from reports.made_up import compared, exam, task, write_run, write_sweep

from bert_jax.errors import UserError
from bert_jax.reports.answer import answer
from bert_jax.reports.build import report
from bert_jax.reports.fairness import check_fairness
from bert_jax.reports.notes import notes
from bert_jax.reports.study import read_study

OTHER_TEXT = {"data": {"fingerprint": "ee" * 16}}
UNFAIR = [
    ("data", OTHER_TEXT),
    ("train.batch_size", {"settings": {"train.batch_size": 32}}),
    ("train.steps", {"settings": {"train.steps": 2000}}),
    ("train.steps", {"step": 700}),
]


def check(*folders, allow=()):
    check_fairness(read_study(folders), allow)


@pytest.mark.parametrize(("field", "options"), [*UNFAIR, ("model.layers", {"settings": {"model.layers": 2}})])
@pytest.mark.parametrize("within_an_arm", [False, True])
def test_a_sweep_refuses_what_it_does_not_declare(tmp_path, field, options, within_an_arm):
    sweep = write_sweep(tmp_path, {"a": [3, 3], "b": [3 if within_an_arm else options, options]})
    with pytest.raises(UserError, match=rf"arm1/seed-{int(within_an_arm)} differ in .* --allow={field}\.$"):
        check(sweep)
    check(sweep, allow=[field])


def test_seeds_of_one_arm_may_not_differ_in_a_varied_field(tmp_path):
    sweep = write_sweep(tmp_path, {"a": [3, {"settings": {"mask.rate": 0.4}}]})
    with pytest.raises(UserError, match="mask.rate, 0.15 against 0.4"):
        check(sweep)


@pytest.mark.parametrize(("field", "options"), UNFAIR)
def test_loose_runs_must_see_as_much_of_the_same_text(tmp_path, field, options):
    runs = write_run(tmp_path / "a"), write_run(tmp_path / "b", 1, **options)
    with pytest.raises(UserError, match=f"--allow={field}"):
        check(*runs)
    check(*runs, allow=[field])


def test_equal_epochs_may_take_unequal_steps_but_not_stop_early(tmp_path):
    def sweep(name, **options):
        runs = [{"settings": {"train.epochs": 2.0, "train.steps": steps}} for steps in (1000, 800)]
        return write_sweep(tmp_path / name, {"a": [runs[0]], "b": [runs[1] | options]})

    check(sweep("whole"))
    with pytest.raises(UserError, match="steps completed, 1000 against 400"):
        check(sweep("short", step=400))


def test_incidental_settings_and_unfinished_runs_are_no_difference(tmp_path):
    moved = {"settings": {"data.source": "elsewhere", "train.log_every": 1}}
    check(write_sweep(tmp_path, {"a": [3, moved], "b": [{"state": "unfinished"}, {"state": "out of memory"}]}))


def test_a_misspelt_allowance_is_refused(tmp_path):
    with pytest.raises(UserError, match="Did you mean train.batch_size"):
        check(write_run(tmp_path), allow=["train.batchsize"])


def test_a_run_copied_to_another_seed_is_refused(tmp_path):
    sweep = write_sweep(tmp_path, {"a": [3]})
    shutil.copytree(sweep / "arm0/seed-0", sweep / "arm0/seed-1")
    with pytest.raises(UserError, match="seed-1 holds a run with seed 0"):
        check(sweep)


@pytest.mark.parametrize(
    ("field", "value", "data", "reason"),
    [
        ("data.vocab_size", 99, {"fingerprint": "ee", "vocabulary": "ff"}, "the vocabulary is"),
        ("data.source", "other", {"fingerprint": "ee"}, "the text is"),
        ("data.length", 32, {}, "the exam.length"),
        ("exam.rows", 64, {}, "the exam.rows"),
    ],
)
def test_different_exams_are_not_ranked_but_downstream_scores_are(tmp_path, field, value, data, reason):
    first = [{"metrics": exam(4 + seed / 99), "tasks": {"mlm_x": task(0.5 + seed / 99)}} for seed in range(3)]
    second = [{"metrics": exam(2.0), "tasks": {"mlm_x": task(0.9)}, "settings": {field: value}, "data": data}] * 3
    sweep = write_sweep(tmp_path, {"a": first, "b": second}, varied=[field], metric="mlm_loss")
    result = compared(sweep)
    loss, downstream = (result.outcomes[1].scores[name] for name in ("mlm_loss", "mlm_x/accuracy"))
    assert (loss.value.mean, loss.difference, loss.verdict) == (2, None, None)
    assert downstream.verdict == "better"
    assert "different exams" in answer(result, ())[0]
    assert any(reason in note for note in notes(result))


def test_one_exam_length_makes_row_lengths_comparable(tmp_path):
    short = {"metrics": exam(2.0), "settings": {"data.length": 32, "exam.length": 128}}
    sweep = write_sweep(tmp_path, {"a": [4, 4.1, 4.2], "b": [short] * 3}, varied=["data.length", "exam.length"])
    assert compared(sweep).outcomes[1].scores["mlm_loss"].verdict == "better"


def test_a_task_with_other_data_or_settings_is_refused(tmp_path):
    results = [task(0.8), task(None, fingerprint=""), task(0.9, fingerprint="f1")]
    runs = [write_run(tmp_path / str(seed), seed, tasks={"my task": own}) for seed, own in enumerate(results)]
    check(*runs[:2])
    with pytest.raises(UserError, match="0 and .*2 differ in the data or settings .* '--allow=tasks/my task'"):
        check(*runs)
    assert "--allow for tasks/my task" in report(*runs, allow=["tasks/my task"]).answer


@pytest.mark.usefixtures("undrawn")
def test_arms_may_declare_that_they_do_a_task_differently(tmp_path):
    def sweep(name, *fingerprints):
        runs = [{"tasks": {"ner": task(0.8, fingerprint=fingerprint)}} for fingerprint in fingerprints]
        settings = [{"task.frozen": False}, {"task.frozen": True}]
        return write_sweep(tmp_path / name, {"a": runs[:2], "b": runs[2:]}, varied=["task.frozen"], settings=settings)

    report(sweep("fair", "f0", "f0", "f1", "f1"))
    assert "| a | False |\n| b | True |" in (tmp_path / "fair/report.md").read_text(encoding="utf-8")
    with pytest.raises(UserError, match="--allow=tasks/ner"):
        check(sweep("unfair", "f0", "f0", "f1", "f2"))
