import json
import shlex

import jax
import pytest
from support import SMALL, flags

from bert_jax import Experiment, Task, UserError, load_config, sweep
from bert_jax.cli.main import run
from bert_jax.errors import Diverged
from bert_jax.sweeps import worker
from bert_jax.sweeps.experiment import load_experiment, plan_arms
from bert_jax.training.hosts import once

SHARES = {"mask.shares": ["80/10/10", "100/0/0"]}
TWO_ARMS = Experiment("?", {shares: {"mask.shares": shares} for shares in SHARES["mask.shares"]})


def results(folder):
    return {path: path.stat().st_mtime_ns for path in folder.glob("*/*/result.json")}


def test_a_rerun_trains_only_what_is_new(tmp_path):
    sweep(tmp_path, TWO_ARMS, "toy", SMALL, seeds=1)
    first = results(tmp_path)
    report = sweep(tmp_path, TWO_ARMS, "toy", SMALL, seeds=2)
    assert len(first) == 2 and len(results(tmp_path)) == 4 and first.items() < results(tmp_path).items()
    baseline, other = (arm["metrics"]["mlm_loss"] for arm in report.arms)
    assert [arm["name"] for arm in report.arms] == ["80/10/10", "100/0/0"]
    assert other["difference"]["mean"] == pytest.approx(other["mean"] - baseline["mean"])
    assert "plateau" in report.answer and (tmp_path / "report.html").exists()

    assert sweep(tmp_path, TWO_ARMS, "toy", SMALL, seeds=1).arms == report.arms  # no seed is forgotten
    with pytest.raises(UserError, match="train.steps is 6 there and 9 here"):
        sweep(tmp_path, TWO_ARMS, "toy", SMALL | {"train.steps": 9})
    with pytest.raises(UserError, match="holds another sweep"):
        sweep(tmp_path, "mask_unit", "toy", SMALL)


def test_what_is_not_a_shape_compiles_nothing(tmp_path):
    compiled = []

    def note(event, _, fun_name="", **__):
        if event.endswith("backend_compile_duration"):
            compiled.append(fun_name)

    arms = {
        "nsp": {},
        "sop": {"objective.sentence": "sop", "mask.shares": "100/0/0", "mask.unit": "word", "train.steps": 4},
        "hot": {"train.learning_rate": 0.01, "train.weight_decay": 0.1, "train.schedule": "cosine"},
    }
    jax.monitoring.register_event_duration_secs_listener(note)
    try:
        settings = {name: value for name, value in SMALL.items() if name != "train.steps"}
        config = load_config("toy", settings | {"train.steps": 2, "model.feed_forward": 24})
        sweep(tmp_path, Experiment("?", arms, seeds=2), config)
    finally:
        jax.monitoring.unregister_event_duration_listener(note)
    assert sum("update" in name for name in compiled) == sum("initialize" in name for name in compiled) == 1


def test_one_failure_spares_the_rest_and_sets_the_exit_status(tmp_path, capsys):
    arguments = [*flags(train__weight_decay=10, train__steps=30), "--vary=train.learning_rate=10,0.001", "--seeds=1"]
    assert run(["sweep", *arguments, f"--workdir={tmp_path}", "--json"]) == 1
    failed, sound = json.loads(capsys.readouterr().out)["arms"]
    assert "not a number" in failed["failed"][0]["error"] and sound["seeds"] == [0]

    before = results(tmp_path)
    recorded = json.loads((tmp_path / "sweep.json").read_text())["command"]
    assert run(shlex.split(recorded)[1:]) == 1 and results(tmp_path) == before


def test_a_run_whose_checkpoints_are_lost_spares_the_rest(tmp_path):
    sweep(tmp_path, TWO_ARMS, "toy", SMALL, seeds=1)
    (tmp_path / "80-10-10/seed-0/result.json").unlink()
    (tmp_path / "80-10-10/seed-0/checkpoints/6/journal/metadata").write_text("")
    damaged, sound = sweep(tmp_path, TWO_ARMS, "toy", SMALL, seeds=2).arms
    assert (damaged["seeds"], sound["seeds"]) == ([1], [0, 1]) and "No checkpoint" in damaged["failed"][0]["error"]


def test_among_hosts_only_an_error_that_all_of_them_have_spares_the_rest(tmp_path, monkeypatch):
    def fail(kind):
        raise kind("no luck")

    def go(job):
        monkeypatch.setattr(worker.job, "run", lambda *_: job())
        return sweep(tmp_path, TWO_ARMS, "toy", SMALL, seeds=1)

    monkeypatch.setattr(worker, "is_alone", lambda: False)
    assert len(go(lambda: fail(Diverged)).failures) == len(go(lambda: once(fail, UserError)).failures) == 2
    with pytest.raises(UserError, match="no luck"):
        go(lambda: fail(UserError))


def test_a_sweep_keeps_its_precision_on_other_devices(tmp_path, capsys):
    sweep(tmp_path, TWO_ARMS, "toy", SMALL, seeds=1, shard="0/2")
    (path,) = tmp_path.glob("*/seed-0/config.json")
    path.write_text(path.read_text().replace("float32", "bfloat16"))  # as a GPU leaves it
    listed = sweep(tmp_path, TWO_ARMS, "toy", SMALL, seeds=1, dry_run=True).runs
    assert [x["to_do"] for x in listed] == [[], ["pre-training"]] and list(listed[1]["differences"]) == ["mask.shares"]
    assert "began in bfloat16" in capsys.readouterr().err
    with pytest.raises(UserError, match="bfloat16 there and float32 here"):
        sweep(tmp_path, TWO_ARMS, "toy", SMALL | {"train.precision": "float32"}, dry_run=True)


def test_recipes_as_arms_start_from_the_users_size_or_file(tmp_path):
    (tmp_path / "mine.py").write_text(
        "import bert_jax\ndef get_config(size):\n    return bert_jax.load_config(size, {'train.steps': 77})"
    )
    for config, steps in [("electra:toy", 1500), ("toy", 1500), (f"{tmp_path}/mine.py:toy", 77)]:
        arms = plan_arms(load_experiment("recipe"), config, {"data.source": "text"}, {})
        assert {arm.config.train.steps for arm in arms} == {steps}
        assert [arm.name for arm in arms if arm.config.objective.token == "rtd"] == ["electra"]
    bare, base = (plan_arms(load_experiment("recipe"), x, {"data.source": "text"}, {}) for x in ("electra", "base"))
    assert bare == base


@pytest.mark.parametrize(
    "fields",
    [{"arms": ["a", "b"]}, {"arms": {"a": 0.15}}, {"tasks": "sst2"}, {"published": {"a": 84.4}}, {"baseline": "b"}],
)
def test_a_malformed_experiment_is_explained(fields):
    with pytest.raises(UserError, match="An Experiment takes|is not an arm"):
        Experiment("?", **{"arms": {"a": {}}} | fields)


def test_a_grid_starts_with_its_baseline_and_sits_one_exam():
    vary = {"data.length": ["64", "32"], **SHARES}
    arms = plan_arms(Experiment("?", {}), load_config("toy"), {"data.source": "text"}, vary)
    assert len(arms) == 4 and arms[0].name == "data.length=64, mask.shares=80/10/10"
    assert {arm.config.exam.length for arm in arms} == {32}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"vary": {"mask.rate": [0.15, 15]}}, "mask.rate must lie"),
        ({"vary": {"mask.rate": ["0.15", ".150"]}}, "repeats a value"),
        ({"vary": {"mask.max_words": [0, 5]}}, "mask.max_words=5 means nothing"),
        ({"vary": {"data.format": ["auto", "random_pairs"]}}, "would be the same run"),
        ({"vary": {"train.log_every": [1, 2]}}, "would be the same run"),
        ({"vary": {"train.precision": ["auto", "float32"]}}, "would be the same run"),
        ({"vary": {"mask.final_rate": [0, 0.15]}}, "would be the same run"),
        ({"experiment": "static_masks"}, "as many epochs as there are copies"),
        ({"vary": {"train.epochs": [1, 2]}}, "train.steps is one of the things"),
        ({"vary": {"seed": [0, 1]}}, "Use --seeds"),
        ({"vary": {"train.steps": [1, 2]}}, "train.steps is one of the things"),
        ({"vary": SHARES, "experiment": "mask_shares"}, "mask.shares is one of the things"),
        ({"vary": SHARES, "seeds": 0}, "--seeds=0"),
        ({"vary": SHARES, "seeds": 10**9}, "10,000 runs"),
        ({"experiment": "mask_rat"}, "Did you mean mask_rate"),
        ({}, "needs arms"),
        ({"vary": SHARES, "shard": "2/2"}, "i from 0 to n - 1"),
        ({"vary": SHARES, "shard": "1"}, "i from 0 to n - 1"),
        ({"vary": SHARES, "margin": float("nan")}, "--margin=nan"),
        ({"vary": SHARES, "metric": "mlm_los"}, "Did you mean mlm_loss"),
        ({"vary": SHARES, "metric": "stories/acuracy", "tasks": ["stories"]}, "Did you mean stories/accuracy"),
        ({"vary": SHARES, "metric": "tasks/mean", "tasks": ["stories"]}, "two tasks or more"),
        ({"vary": SHARES, "learning_rates": [1e-3]}, "2 to 20 rates"),
        ({"vary": SHARES, "learning_rates": [1e-3, "0.001", 1e-2]}, "each once"),
        ({"vary": SHARES, "learning_rates": [1e-3, "fast"]}, "must be a number"),
        ({"vary": {"train.learning_rate": [0.1, 0.2]}, "learning_rates": [0.1, 0.2]}, "do not also set or vary"),
        ({"vary": {"data.held_out": [0.02, 0]}, "learning_rates": [0.1, 0.2]}, "needs held-out text"),
        ({"vary": {"model.feed_forward": [8, 200_000]}, "equal_flops": True}, "buy the arm .* 0 steps"),
        ({"vary": SHARES, "tasks": ["sst3"]}, "Did you mean sst2"),
        ({"vary": SHARES, "tasks": ["sst2"]}, "sst2 needs its files"),
        ({"experiment": "mask_unit", "tasks": ["mnli"]}, "mnli needs its files"),
        ({"experiment": "mask_unit", "task_data": "nowhere"}, "nowhere is not a folder"),
        ({"vary": SHARES, "tasks": ["classify"]}, "needs your files"),
        ({"vary": SHARES, "tasks": ["classify=nothing.csv"]}, "nothing.csv"),
        ({"vary": SHARES, "tasks": ["stories:cold"]}, "TASK:frozen"),
        ({"vary": SHARES, "tasks": ["stories:200"]}, "PROBE:LIMIT"),
        ({"vary": SHARES, "tasks": ["blimp:0"]}, "PROBE:LIMIT"),
        ({"vary": SHARES, "tasks": ["blimp:frozen"]}, "is a probe"),
        ({"vary": SHARES, "tasks": ["stories", "stories"]}, "Two tasks are called stories"),
        ({"vary": SHARES, "tasks": [Task("stories", name="../up")]}, "cannot be called"),
        ({"vary": SHARES, "task_seeds": 2}, "has no tasks"),
        ({"vary": SHARES, "tasks": ["stories"], "task_settings": {"mask.rate": 0.2}}, "no setting of fine-tuning"),
        (
            {"vary": {"model.positions": [512, 64]}, "tasks": ["stories"], "task_settings": {"data.length": 100}},
            "Arm 'model.positions=64', task stories: data.length=100 is more",
        ),
        ({"vary": SHARES, "tasks": [Task("stories", frozen=True, layers=(2,))]}, "has no layer 2"),
        ({"vary": {"task.frozen": [False, True]}}, "there is none"),
        ({"vary": {"task.layers": [1, "top"]}, "tasks": ["stories:frozen"]}, "task.layers cannot be 'top'"),
        ({"vary": SHARES, "devices_per_run": 0}, "1 or more"),
    ],
)
def test_a_bad_plan_is_refused_before_anything_is_written(tmp_path, options, message):
    with pytest.raises(UserError, match=message):
        sweep(tmp_path / "sweep", config="toy", settings=SMALL, **options)
    assert not (tmp_path / "sweep").exists()


def test_a_users_experiment_may_name_its_arms_anything(tmp_path):
    arms = {"../A": {}, "../a": {"mask.shares": "100/0/0"}}
    (tmp_path / "mine.py").write_text(
        f"import bert_jax\nEXPERIMENT = bert_jax.Experiment('Q?', {arms}, {SMALL}, 'toy', 1)"
    )
    report = sweep(tmp_path / "sweep", tmp_path / "mine.py")
    assert [arm["name"] for arm in report.arms] == list(arms) and len(results(tmp_path / "sweep")) == 2
