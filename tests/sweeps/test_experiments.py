import pytest
from support import SMALL

from bert_jax import sweep
from bert_jax.config.presets import shipped
from bert_jax.sweeps.experiment import load_experiment, plan_arms

SIZES = ("toy", "tiny", "mini", "small", "base", "large")


@pytest.mark.parametrize("name", shipped("experiments"))
def test_every_experiment_plans_at_every_size(name):
    experiment = load_experiment(name)
    for size in SIZES:
        arms = plan_arms(experiment, size, {"data.source": "text"}, {})
        assert len({(arm.config, *arm.task_fields.items()) for arm in arms}) == len(arms) > 1
    assert arms[0].name == (experiment.baseline or next(iter(experiment.arms)))
    assert experiment.published.keys() <= experiment.arms.keys()
    assert not experiment.published or (experiment.citation and arms[0].name in experiment.published)


@pytest.mark.parametrize("name", shipped("experiments"))
def test_every_experiment_has_a_downstream_metric_and_passes_its_checks(tmp_path, name):
    listing = sweep(tmp_path, name, "toy", {"data.source": "builtin:stories", "train.epochs": 11}, dry_run=True)
    assert "/" in listing.metric and listing.flops_to_do


def test_the_manual_lists_every_experiment(request):
    manual = (request.config.rootpath / "docs/sweeps.md").read_text()
    assert all(f"| `{name}` |" in manual for name in shipped("experiments"))


@pytest.mark.parametrize(("name", "tasks"), [("mask_shares", None), ("mask_unit", ["stories"]), ("demo", None)])
def test_shipped_experiments_run(tmp_path, name, tasks):
    result = sweep(tmp_path, name, "toy", SMALL, seeds=1, tasks=tasks, task_settings={"train.steps": 3})
    experiment = load_experiment(name)
    assert not result.failures and [arm["name"] for arm in result.arms] == list(experiment.arms)
    assert all(result.metric in arm["metrics"] for arm in result.arms)
    assert result.metric == ("mlm_loss" if name == "mask_shares" else "stories/accuracy")
    page = (tmp_path / "report.html").read_text()
    assert all(f"{x:g}" in page for figures in experiment.published.values() for x in figures.values())
