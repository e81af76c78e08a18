"""What a sweep declares: tasks, the primary metric, a margin, planned seeds, equal FLOPs, rates and citations."""

import csv
import json

import pytest
from reports.made_up import exam, task, write_run, write_sweep

from bert_jax.errors import UserError
from bert_jax.reports.build import report

pytestmark = pytest.mark.usefixtures("undrawn")

TASKS = [{"name": "sst2", "metric": "accuracy"}, {"name": "ner", "metric": "f1"}]
NOISE = (0.0, 0.002, -0.001, 0.001)


def runs(gain=0.0, seeds=3, **others):
    return [
        {"tasks": {"sst2": task(0.8 + gain * (1 + 10 * noise)), "ner": task(0.4 + noise, "f1")} | others}
        for noise in NOISE[:seeds]
    ]


def sweep(folder, gain=0.1, **declared):
    return write_sweep(folder, {"a": runs(), "b": runs(gain)}, **{"tasks": TASKS} | declared)


def text(folder, file="report.md"):
    return (folder / file).read_text(encoding="utf-8")


def rows(folder, metric):
    return [row for row in csv.DictReader(text(folder, "results.csv").splitlines()) if row["metric"] == metric]


def test_the_mean_of_the_tasks_decides_and_headlines_are_in_the_main_table(tmp_path):
    result = report(sweep(tmp_path))
    record = json.loads(json.dumps(result.to_json(), allow_nan=False))
    assert record["metric"] == "tasks/mean" and record["chosen_afterwards"] == []
    assert record["arms"][0]["metrics"]["tasks/mean"]["mean"] == pytest.approx(0.6 + 0.001 / 6)
    assert (
        result.answer.startswith('Against "a" on tasks/mean, "b" is better (+0.050') and "--tasks" not in result.answer
    )
    assert "| arm | seeds | tasks/mean | difference | verdict | sst2/accuracy |  | ner/f1 |  |" in text(tmp_path)
    assert "sst2/loss" in text(tmp_path) and "sst2/loss" not in result.text
    assert record["arms"][1]["metrics"]["sst2/loss"]["verdict"] == "better"
    assert record["arms"][0]["task_seconds"] == 180


def test_five_fine_tuning_seeds_of_one_model_are_one_seed(tmp_path):
    arms = {name: [{"tasks": {"sst2": task(score, collapsed=[False] * 5)}}] for name, score in (("a", 0.6), ("b", 0.9))}
    result = report(write_sweep(tmp_path, arms, seeds=1, tasks=TASKS[:1]))
    score = result.arms[1]["metrics"]["sst2/accuracy"]
    assert (result.metric, score["seeds"], score["verdict"]) == ("sst2/accuracy", 1, None)
    assert "tasks/mean" not in result.text


def test_the_mean_leaves_out_what_an_arm_cannot_have_and_what_is_better_lower(tmp_path):
    arms = {name: runs(blimp=task(score), cost=task(9.0, "mse")) for name, score in (("bert", 0.9), ("electra", None))}
    more = [{"name": "blimp", "metric": "accuracy"}, {"name": "cost", "metric": "mse"}]
    result = report(write_sweep(tmp_path, arms, tasks=TASKS + more))
    bert, electra = (arm["metrics"] for arm in result.arms)
    assert bert["tasks/mean"]["mean"] == electra["tasks/mean"]["mean"] == pytest.approx(0.6, abs=0.001)
    assert "blimp/accuracy" not in electra and not result.arms[1]["failed"]
    assert 'blimp cannot score "electra"' in result.notes[0] and "without blimp/accuracy and cost/mse" in text(tmp_path)


def test_failed_pending_and_collapsed_tasks_are_shown(tmp_path):
    troubled = runs(seeds=4)
    troubled[0]["tasks"]["sst2"] = "out of memory"
    troubled[1]["tasks"]["sst2"] = task(0.5, collapsed=[True, False, True], notes=["3 rows were cut."])
    troubled[2]["tasks"]["ner"] = task(float("nan"), "f1")
    del troubled[3]["tasks"]["ner"]
    result = report(write_sweep(tmp_path, {"a": runs(seeds=4), "b": troubled}, seeds=4, tasks=TASKS))
    arm = json.loads(json.dumps(result.arms[1], allow_nan=False))
    assert [(failure["seed"], failure["task"]) for failure in arm["failed"]] == [(0, "sst2"), (2, "ner")]
    assert arm["collapsed"] == [{"seed": 1, "task": "sst2"}] * 2
    assert arm["metrics"]["sst2/accuracy"]["mean"] == pytest.approx(0.7)
    assert arm["metrics"]["tasks/mean"]["seeds"] == 1 and "(n=1)" in result.text
    assert all(words in result.answer for words in ("2 tasks failed", "provisional", "2 fine-tuning runs"))
    told = " ".join(result.notes)
    assert all(
        words in told for words in ("out of memory", "3 rows were cut.", 'ner is still to come for "b" (seed 3)')
    )
    assert "sst2 collapsed for 2 of 3 fine-tuning seeds" in text(tmp_path)


def test_pending_tasks_do_not_hand_the_answer_to_the_exam(tmp_path):
    result = report(write_sweep(tmp_path, {"a": [3, 3.1, 3.2], "b": [2, 2.11, 2.2]}, tasks=TASKS))
    assert result.answer.startswith("No answer: no run has a score for tasks/mean.")


def test_loose_runs_bring_their_tasks(tmp_path):
    result = report(*(write_run(tmp_path / str(seed), seed, **run) for seed, run in enumerate(runs())))
    assert result.answer.startswith("tasks/mean is 0.600")


def test_the_exam_decides_where_it_has_no_favourite(tmp_path):
    arms = {"a": [3, 3.1, 3.2], "b": [2, 2.11, 2.2]}
    sweep = write_sweep(tmp_path, arms, varied=["model.layers"], settings=[{"model.layers": n} for n in (2, 4)])
    assert report(sweep).answer.startswith('Against "a" on mlm_loss, "b" is better')


def test_a_declared_metric_and_margin(tmp_path):
    result = report(sweep(tmp_path, 0.01, metric="sst2", margin=0.02), metric="sst2/accuracy", margin=0.02)
    verdicts = [result.arms[1]["metrics"][name]["verdict"] for name in ("sst2/accuracy", "tasks/mean")]
    assert verdicts == ["equivalent", "better"] and result.chosen_afterwards == []
    assert '"b" is equivalent within ±0.02' in result.answer


@pytest.mark.parametrize(
    ("options", "margin", "flag"),
    [({"metric": "mlm_loss"}, None, "--metric=mlm_loss"), ({"margin": 0.5}, 0.5, "--margin=0.5")],
)
def test_a_choice_at_report_time_is_marked_everywhere(tmp_path, options, margin, flag):
    result = report(sweep(tmp_path, metric="sst2", margin=0.02), **options)
    assert (result.chosen_afterwards, result.margin) == (list(options), margin)
    assert any('on sst2/accuracy, "b" is better' in note for note in result.notes)
    assert all("chosen afterwards" in text(tmp_path, file) for file in ("report.md", "report.html", "table.tex"))
    assert rows(tmp_path, result.metric)[1]["chosen_afterwards"] in options
    assert f"bert-jax sweep\nbert-jax report {tmp_path} {flag}\n" in text(tmp_path)
    assert ("report with --metric=sst2" in result.answer) == ("metric" in options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metric": "sst"}, "Did you mean sst2"),
        ({"metric": "sst2/acuracy"}, "Did you mean sst2/accuracy"),
        ({"metric": "mlm_los"}, "Did you mean mlm_loss"),
        ({"metric": "unigram_loss"}, "names no score"),
        *(({"margin": margin}, "must be above 0") for margin in (0, -1, float("nan"), float("inf"))),
    ],
)
def test_a_wrong_metric_or_margin_is_refused(tmp_path, options, message):
    with pytest.raises(UserError, match=message):
        report(sweep(tmp_path), **options)


@pytest.mark.parametrize("metric", ["sst2", "sst2/loss", "sop_accuracy"])
@pytest.mark.parametrize("begun", [[], [3.0]])
def test_a_metric_may_be_still_to_come(tmp_path, metric, begun):
    assert "No answer" in report(write_sweep(tmp_path, {"a": begun, "b": []}, tasks=TASKS), metric=metric).answer


def test_a_declared_metric_that_no_run_has_does_not_cost_the_report(tmp_path):
    result = report(sweep(tmp_path, metric="mnli", margin=0.5))
    assert (result.metric, result.margin) == ("tasks/mean", None) and "declares the metric mnli" in result.notes[0]


def test_verdicts_from_later_seeds_are_marked_everywhere(tmp_path):
    arms = {"a": [4.0] * 5, "b": [3.9, 3.8, 3.1, 3.5, 3.4]}
    result = report(write_sweep(tmp_path, arms, seeds=5, planned_seeds=[0, 1, 2]))
    score = result.arms[1]["metrics"]["mlm_loss"]
    assert (score["verdict"], score["exploratory"], score["planned"]["verdict"]) == ("better", True, "inconclusive")
    assert "Exploratory: " in result.answer and 'On the 3 planned seeds alone, "b" is inconclusive' in result.answer
    assert "| better ‡ | inconclusive |" in text(tmp_path) and "better ‡" in result.text
    assert "mlm_loss (exploratory)" in text(tmp_path, "report.html") and "Exploratory" in text(tmp_path, "table.tex")
    assert [rows(tmp_path, "mlm_loss")[1][key] for key in ("exploratory", "planned_verdict")] == [
        "True",
        "inconclusive",
    ]


@pytest.mark.parametrize(
    ("equal_flops", "flops", "expected"),
    [(True, 3.6e13, "differ by design"), (True, 7.2e13, "100% more than"), (False, 7.2e13, "100% more FLOPs")],
)
def test_unequal_cost_is_told(tmp_path, equal_flops, flops, expected):
    longer = {"settings": {"train.steps": 2000}, "result": {"flops": flops}}
    result = report(
        write_sweep(tmp_path, {"a": [3] * 3, "b": [longer] * 3}, varied=["train.steps"], equal_flops=equal_flops)
    )
    assert expected in " ".join([result.answer, *result.notes])
    assert ("unequal numbers of tokens" in result.answer) != equal_flops


def test_picked_learning_rates_are_shown_and_the_ends_of_the_list_are_told(tmp_path):
    tried = [{"rate": 0.003, "loss": None}, {"rate": 0.0003, "loss": 5.1}, {"rate": 0.001, "loss": 4.9}]
    rates = [{"chosen": 0.001, "tried": tried}, {"chosen": 0.0003, "tried": tried}, {"chosen": None, "tried": []}]
    result = report(write_sweep(tmp_path, {"a": [3], "b": [3], "c": []}, rates=rates))
    assert "| a | 0.001 |  | 5.100 | 4.900 | diverged |" in text(tmp_path) and "| c | – |" in text(tmp_path)
    assert [note[:52] for note in result.notes if "learning rate" in note] == [
        'The learning rate picked for "b" is the lowest tried'
    ]


def test_the_papers_figures_stand_beside_ours(tmp_path):
    published = {"a": {"MNLI": 84.4, "QNLI": 88.4}, "b": {"MNLI": 83.9}, "not run": {"MNLI": 82.1}}
    report(sweep(tmp_path, citation="Devlin et al. 2019", published=published))
    assert "Devlin et al. 2019. Its figures are on another scale" in text(tmp_path)
    assert "| b | 0.650 | +0.050 ± 0.002 | 83.9 | -0.5 | – |  |\n| not run | – |  | 82.1 | -2.3 |" in text(tmp_path)


def test_a_run_that_goes_on_from_a_model_shows_its_gain(tmp_path):
    result = report(write_run(tmp_path, metrics=exam(3.0), result={"metrics_before": exam(3.5)}))
    assert "3.500 3.000 -0.500" in " ".join(result.text.split())


@pytest.mark.parametrize(
    ("planned", "metric", "marked", "first_answer"),
    [
        (["sst2", "ner", "pos"], None, [], ""),
        (["sst2", "ner"], None, ["tasks"], 'on tasks/mean, "b" is better (+0.050'),
        (["sst2"], None, ["metric"], 'on sst2/accuracy, "b" is better'),
        ([], None, ["metric"], 'on mlm_loss, "b" is inconclusive'),
        (["sst2"], "sst2", [], ""),
    ],
)
def test_an_answer_from_tasks_added_later_is_marked(tmp_path, planned, metric, marked, first_answer):
    arms = {"a": runs(pos=task(0.5)), "b": runs(0.1, pos=task(0.9))}
    tasks = [*TASKS, {"name": "pos", "metric": "accuracy"}]
    result = report(write_sweep(tmp_path, arms, tasks=tasks, planned_tasks=planned), metric=metric)
    assert result.chosen_afterwards == marked and ("exploratory" in result.answer) == bool(marked)
    assert [first_answer in note for note in result.notes if "afterwards" in note] == [True] * len(marked)


@pytest.mark.parametrize("metric", ["sst2/accuracy", "tasks/mean"])
def test_arms_whose_every_fine_tuning_collapsed_get_no_verdict(tmp_path, metric):
    def arm(score, collapsed):
        return [{"tasks": {x["name"]: task(score, x["metric"], collapsed) for x in TASKS}}] * 3

    arms = {"a": arm(0.49, [True]), "b": arm(0.51, [True])}
    result = report(write_sweep(tmp_path, arms, tasks=TASKS), metric=metric, margin=0.05)
    assert result.answer.startswith(f"No verdict: every fine-tuning behind {metric} collapsed")
    result = report(write_sweep(tmp_path, arms | {"c": arm(0.7, [True, False])}, tasks=TASKS), metric=metric)
    assert [x["metrics"][metric]["verdict"] for x in result.arms] == [None, None, "better"]
    assert any(note.startswith('No differences or verdicts on sst2 for "b":') for note in result.notes)


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        ({}, []),
        ({"tasks": {"x": task(0.5, learning_rate=1e-4)}}, ["different rates (0.0001 and 0.0003)"]),
        ({"tasks": {"x": task(0.5, learning_rate=1e-3, fingerprint="f1")}}, []),  # frozen, as its arm declares
        ({"data": {"vocabulary": "cc" * 16}}, ["different facts"]),
    ],
)
def test_a_task_that_differs_by_the_model_is_told(tmp_path, other, expected):
    run = {"tasks": {"x": task(0.5, learning_rate=3e-4, probe="lama")}}
    settings = [{}, {"task.frozen": True}]
    result = report(write_sweep(tmp_path, {"a": [run], "b": [run | other]}, seeds=1, settings=settings))
    told = [note for note in result.notes if note.startswith("On x")]
    assert all(words in note for words, note in zip(expected, told, strict=True))
