import json
import shlex

import pytest
from support import SMALL, flags

from bert_jax import Experiment, Task, UserError, finetune, report, sweep
from bert_jax.cli.main import run
from bert_jax.sweeps import column, worker
from bert_jax.sweeps.request import Request
from bert_jax.sweeps.tasks import load_columns

SHARES = {"mask.shares": ["80/10/10", "100/0/0"]}
QUICK = {"train.steps": 3}


def read(path):
    return json.loads(path.read_text())


def stamps(folder):
    return {path: path.stat().st_mtime_ns for path in folder.glob("*/seed-*/**/result.json")}


def write_pairs(root):
    pairs = [("Then Ann kept planting seeds.", "Then kept Ann seeds planting."), ("Now Ben is.", "Now is is Ben.")]
    (root / "blimp").mkdir(parents=True)
    rows = [{"sentence_good": good, "sentence_bad": bad, "UID": "order"} for good, bad in pairs]
    (root / "blimp/order.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))


def test_columns_are_added_later_skipped_when_done_and_refused_when_changed(tmp_path, monkeypatch):
    folder = tmp_path / "sweep"
    write_pairs(tmp_path / "data")

    def go(tasks, **options):
        options = {"task_settings": QUICK, "task_data": tmp_path / "data"} | options
        return sweep(folder, None, "toy", SMALL, SHARES, 1, tasks=tasks, **options)

    first = go(["stories"], metric="stories", margin=0.01)
    alone = finetune(folder / "mask.shares=100-0-0/seed-0", "stories", tmp_path / "alone", settings=QUICK)
    assert first.arms[1]["metrics"]["stories/accuracy"]["mean"] == alone["metrics"]["accuracy"]
    assert (first.metric, first.margin, first.chosen_afterwards) == ("stories/accuracy", 0.01, [])

    before = stamps(folder)
    second = go(["blimp"], metric="blimp")
    assert {path.parent.name for path, _ in stamps(folder).items() - before.items()} == {"blimp"}
    assert {"stories/accuracy", "blimp/accuracy", "tasks/mean"} <= second.arms[1]["metrics"].keys()
    assert (second.metric, second.chosen_afterwards) == ("blimp/accuracy", ["metric"])
    record = read(folder / "sweep.json")
    assert (record["metric"], record["margin"]) == ("stories/accuracy", 0.01)
    assert [task["name"] for task in record["tasks"]] == ["stories", "blimp"] and record["planned_tasks"] == ["stories"]

    with monkeypatch.context() as patch:
        patch.setattr(worker, "load_model", None)
        commands = record["command"].splitlines()
        assert [run(shlex.split(command)[1:]) for command in commands] == [0, 0]
    with pytest.raises(UserError, match="task stories with other examples or settings"):
        go(["stories"], task_settings={"train.steps": 4})
    go(["stories"], task_seeds=2)
    assert [len(read(path)["runs"]) for path in folder.glob("*/seed-0/tasks/stories/result.json")] == [2, 2]


def test_a_failed_task_spares_the_rest_and_is_tried_again(tmp_path, monkeypatch, capsys):
    write_pairs(tmp_path / "data")
    tasks = ["--tasks=stories,blimp", f"--task_data={tmp_path}/data", "--task_settings=train.steps=3"]
    command = ["sweep", *flags(), "--vary=mask.shares=80/10/10,100/0/0", "--seeds=1", *tasks, f"--workdir={tmp_path}/s"]

    def fail(*_):
        raise ValueError("no luck")

    with monkeypatch.context() as patch:
        patch.setattr(column, "Tuning", fail)
        assert run([*command, "--json"]) == 1
    for arm in json.loads(capsys.readouterr().out)["arms"]:
        assert arm["failed"] == [{"seed": 0, "task": "stories", "error": "no luck"}]
        assert "blimp/accuracy" in arm["metrics"]
    assert run([*command, "--task_settings=train.steps=4"]) == 2  # an unfinished task is known too
    assert run(command) == 0 and not list(tmp_path.glob("s/**/failure.json"))


def test_an_experiment_says_which_of_its_sets_are_missing(tmp_path, capsys):
    (tmp_path / "data/SST-2").mkdir(parents=True)
    for split in ("train", "dev"):
        rows = "".join(f"{split} text {number}\t{number % 2}\n" for number in range(8))
        (tmp_path / f"data/SST-2/{split}.tsv").write_text(f"sentence\tlabel\n{rows}")

    def plan(**options):
        listing = sweep(tmp_path / "sweep", "sentence_task", "toy", SMALL, dry_run=True, **options)
        return listing.tasks, listing.metric, capsys.readouterr().err

    tasks, metric, said = plan()
    assert (tasks, metric) == ([], "tasks/mean") and "will be missing" in said and "gluebenchmark.com" in said
    tasks, metric, said = plan(task_data=tmp_path / "data")
    assert tasks == ["sst2"] and all(f"{name} is left out" in said for name in ("squad", "squad2", "mnli"))
    own = f"classify:frozen={tmp_path}/data/SST-2/train.tsv"
    assert plan(tasks=[own])[:2] == (["train_frozen"], "train_frozen/accuracy")
    assert plan(tasks=["sst2", own], task_data=tmp_path / "data")[:2] == (["sst2", "train_frozen"], "tasks/mean")
    assert plan(tasks=[])[:2] == ([], "")


def test_arms_that_differ_only_in_the_task_share_one_run(tmp_path):
    arms = {"tuned": {"task.frozen": False}, "embeddings": {"task.frozen": True, "task.layers": [0]}}
    experiment = Experiment("?", arms, SMALL, "toy", 1, tasks=[Task("stories", settings=QUICK)])
    assert [run["shared_with"] for run in sweep(tmp_path, experiment, dry_run=True).runs] == [["embeddings"]]
    tuned, frozen = sweep(tmp_path, experiment).arms
    assert [path.parent.parent.name for path in tmp_path.glob("*/seed-0/checkpoints")] == ["tuned"]
    heads = [read(tmp_path / arm / "seed-0/tasks/stories/config.json") for arm in arms]
    assert [held["head"]["frozen_layers"] for held in heads] == [[], [0]]
    assert heads[0]["start"]["fingerprint"] == heads[1]["start"]["fingerprint"]
    assert frozen["metrics"]["mlm_loss"]["mean"] == tuned["metrics"]["mlm_loss"]["mean"]
    assert report(tmp_path).arms[1]["metrics"]["stories/accuracy"]


def test_arms_that_share_a_run_may_be_listed_in_another_order(tmp_path):
    arms = {"other": {"mask.shares": "100/0/0"}, "a": {"task.frozen": False}, "b": {"task.frozen": True}}

    def go(order, *tasks):
        tasks = [Task("stories", name=name, settings=QUICK) for name in tasks]
        return sweep(tmp_path, Experiment("?", {name: arms[name] for name in order}, SMALL, "toy", 1, tasks=tasks))

    go(["other", "a", "b"], "first")
    result = go(["other", "b", "a"], "first", "second")
    assert not result.failures and all("second/accuracy" in arm["metrics"] for arm in result.arms)


def test_arms_read_equally_much_and_share_fine_tuning_seeds_that_their_runs_do_not(tmp_path):
    settings = {name: value for name, value in SMALL.items() if name != "data.length"}

    def go(*lengths, **options):
        options |= {"tasks": ["stories"], "task_settings": QUICK}
        return sweep(tmp_path, None, "toy", settings | {"exam.length": 16}, {"data.length": lengths}, 2, **options)

    go(64, 32)
    for seed in (0, 1):
        configs = [read(path)["config"] for path in tmp_path.glob(f"*/seed-{seed}/tasks/stories/config.json")]
        assert [(config["data"]["length"], config["seed"]) for config in configs] == [(32, 100 * seed)] * 2
    with pytest.raises(UserError, match="task stories with other examples or settings"):
        go(64, 32, 16, dry_run=True)
    with pytest.raises(UserError, match="baseline of .* is 'data.length=64'"):
        go(32, 64, dry_run=True)


def test_a_probe_takes_a_limit(tmp_path):
    write_pairs(tmp_path)
    request = Request(tmp_path, tasks=["blimp", f"blimp:1={tmp_path}/blimp"], task_data=tmp_path)
    (whole, part), *_ = load_columns(request, request.load_experiment())
    assert [(x.name, len(x.data.pairs["order"])) for x in (whole, part)] == [("blimp", 2), ("blimp_1", 1)]
    assert whole.fingerprint != part.fingerprint
    with pytest.raises(UserError, match="Only a probe takes a limit"):
        Task("sst2", limit=5)


def test_a_setting_for_one_task_outranks_those_for_all(tmp_path):
    def settings_of(given):
        own = Task("stories", name="own", settings={"train.steps": 9, "train.warmup": 0.5})
        request = Request(tmp_path, tasks=[own, "stories", "stories:frozen"], task_settings=given)
        return [x.task.settings for x in load_columns(request, request.load_experiment())[0]]

    assert settings_of({"stories/train.steps": "4", "train.epochs": "2"}) == [
        {"train.epochs": 2, "train.warmup": 0.5},
        {"train.steps": 4},
        {"train.epochs": 2},
    ]
    with pytest.raises(UserError, match="no task called 'storys'. Did you mean stories"):
        settings_of({"storys/train.steps": "4"})
    with pytest.raises(UserError, match="mask.rate is no setting of fine-tuning"):
        settings_of({"stories/mask.rate": "0.4"})
