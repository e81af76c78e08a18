import numpy as np
import pytest
from scipy import stats

from bert_jax.reports import statistics
from bert_jax.reports.comparison import score_metric
from bert_jax.reports.runs import Run, TaskResult
from bert_jax.reports.study import Arm


def arms_of(name, *rows):
    """Each row holds one arm's score by seed; None is a run that did not finish."""
    return [
        Arm("", {}, [Run(None, n, result={"step": 1}, scores={name: x}) for n, x in enumerate(row) if x is not None])
        for row in rows
    ]


@pytest.mark.parametrize("seeds", [2, 3, 10])
def test_paired_test_matches_scipy(seeds):
    baseline, arm = np.random.default_rng(seeds).normal(size=(2, seeds))
    score, expected = score_metric(arms_of("f1", baseline, arm), "f1")[1], stats.ttest_rel(arm, baseline)
    assert score.p == pytest.approx(expected.pvalue)
    assert (score.difference.low, score.difference.high) == pytest.approx(expected.confidence_interval())
    assert (score.value.low, score.value.high) == pytest.approx(stats.ttest_1samp(arm, 0).confidence_interval())


def test_three_gains_in_three_seeds_can_be_inconclusive():
    score = score_metric(arms_of("f1", [1, 2, 3], [1.1, 2.2, 3.9]), "f1")[1]
    assert (score.difference.low, score.difference.high) == pytest.approx((-0.68, 1.48), abs=0.005)
    assert score.verdict == "inconclusive"


def test_holm_steps_down_and_never_falls():
    adjusted = statistics.holm({1: 0.04, 2: 0.01, 3: 0.03, 4: 0.6, 5: 0.7})
    assert adjusted == pytest.approx({2: 0.05, 3: 0.12, 1: 0.12, 4: 1.0, 5: 1.0})


def test_a_verdict_that_stands_alone_can_fall_among_many_arms():
    baseline, gain, noise = [0, 0, 0], [1, 1.4, 1.8], [1, -1, 0.1]
    assert score_metric(arms_of("f1", baseline, gain), "f1")[1].verdict == "better"
    assert score_metric(arms_of("f1", baseline, gain, noise, noise), "f1")[1].verdict == "inconclusive"


@pytest.mark.parametrize("arms", [2, 5])
def test_about_one_sweep_in_twenty_has_a_false_verdict(arms):
    rng = np.random.default_rng(0)
    sweeps = rng.normal(size=(2000, arms, 3)) + 5 * rng.normal(size=(2000, 1, 3))  # arms share their seeds' luck
    verdicts = [{score.verdict for score in score_metric(arms_of("f1", *rows), "f1").values()} for rows in sweeps]
    assert 0.03 < np.mean([bool(found & {"better", "worse"}) for found in verdicts]) < 0.065


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("sst2/loss_dev", "worse"),
        ("stsb/mse", "worse"),
        ("hair_loss/f1", "better"),
        ("ner/f1_gloss", "better"),
        ("rtd_pairs/f1", "better"),
    ],
)
def test_the_name_gives_the_direction(name, expected):
    assert score_metric(arms_of(name, [1, 5, 9], [2, 6.01, 10.02]), name)[1].verdict == expected


@pytest.mark.parametrize(
    ("arm", "expected"),
    [([0.3] * 3, "inconclusive"), ([0.1 + 0.2] * 3, "inconclusive"), ([1.0] * 3, "better"), ([0.05] * 3, "worse")],
)
def test_zero_variance(arm, expected):
    score = score_metric(arms_of("f1", [0.3] * 3, arm), "f1")[1]
    assert score.verdict == expected
    assert score.difference.low == pytest.approx(score.difference.high)


@pytest.mark.parametrize("seeds", [2, 3])
def test_ties_on_a_small_set_give_no_more_false_verdicts(seeds):
    """Two equal arms, of which each run gets about one answer in 40 wrong."""

    def verdict(rights, answers):
        arms = arms_of("own/accuracy", *rights / 40)
        for run in arms[0].runs:
            run.tasks["own"] = TaskResult(answers=answers)
        return score_metric(arms, "own/accuracy")[1].verdict

    sweeps = np.random.default_rng(0).binomial(40, 0.975, size=(2000, 2, seeds))
    assert np.mean([verdict(rights, 40) != "inconclusive" for rights in sweeps]) < 0.05
    assert verdict(np.array([[38] * seeds, [39] * seeds]), 40) == "inconclusive"
    assert verdict(np.array([[38] * seeds, [39] * seeds]), 0) == "better"  # if the set's size were unknown
    assert verdict(np.array([[20] * seeds, [39] * seeds]), 40) == "better"


def test_only_shared_seeds_are_paired():
    scores = score_metric(arms_of("f1", [1, 2, None], [None, 2.5, 9], [None, None, 4]), "f1")
    assert scores[1].value.mean == 5.75
    assert (scores[1].difference, scores[1].verdict) == (statistics.Estimate(0.5), None)
    assert (scores[2].value, scores[2].difference) == (statistics.Estimate(4), None)


@pytest.mark.parametrize("seeds", [2, 3, 10])
def test_equivalence_is_two_one_sided_tests_and_agrees_with_the_interval(seeds):
    baseline, arm = np.random.default_rng(seeds).normal(size=(2, seeds))
    interval = stats.ttest_rel(arm, baseline).confidence_interval()
    edge = max(map(abs, interval))
    inside, outside = (score_metric(arms_of("f1", baseline, arm), "f1", edge * x)[1] for x in (1.01, 0.99))
    sides = {"less": 1.01 * edge, "greater": -1.01 * edge}
    tests = [stats.ttest_1samp(arm - baseline, bound, alternative=side).pvalue for side, bound in sides.items()]
    assert inside.p_equivalent == pytest.approx(2 * max(tests))
    assert (inside.verdict, outside.verdict) == ("equivalent", "inconclusive")


def test_a_sure_difference_inside_the_margin_is_equivalent():
    arms = arms_of("f1", [0, 0, 0], [0.1, 0.11, 0.12])
    assert [score_metric(arms, "f1", margin)[1].verdict for margin in (None, 0.05, 0.2)] == [
        "better",
        "better",
        "equivalent",
    ]


def test_arms_right_on_the_margin_are_seldom_called_equivalent():
    sweeps = np.random.default_rng(1).normal(size=(1500, 9, 3)) + np.array([0] + [10] * 8)[:, None]
    verdicts = [{score.verdict for score in score_metric(arms_of("f1", *rows), "f1", 10).values()} for rows in sweeps]
    assert 0.005 < np.mean(["equivalent" in found for found in verdicts]) < 0.05


@pytest.mark.parametrize(("seeds", "comparisons"), [(2, 1), (3, 1), (3, 4), (8, 60)])
def test_the_detectable_difference_is_found_four_times_in_five(seeds, comparisons):
    rng = np.random.default_rng(0)
    noise = rng.normal(size=seeds)
    baseline, *others = np.zeros(seeds), *[noise] * comparisons
    size = score_metric(arms_of("f1", baseline, *others), "f1")[1].detectable
    trials = rng.normal(size, noise.std(ddof=1), size=(20_000, seeds))
    assert np.mean(stats.ttest_1samp(trials, 0, axis=1).pvalue < 0.05 / comparisons) == pytest.approx(0.8, abs=0.01)


def test_later_seeds_make_verdicts_exploratory_once_they_are_paired():
    baseline, gain, other = [0, 0, 0, 0, 0], [0.1, 0.2, 0.9, 0.5, 0.6], [1, 1.1, 1.2]
    scores = score_metric(arms_of("f1", baseline, gain, other), "f1", planned_seeds=[0, 1, 2])
    assert (scores[1].verdict, scores[1].exploratory, scores[2].exploratory) == ("better", True, True)
    assert scores[1].planned == score_metric(arms_of("f1", baseline[:3], gain[:3], other), "f1")[1]
    assert scores[1].planned.verdict == "inconclusive"
    assert not score_metric(arms_of("f1", baseline, gain[:3]), "f1", planned_seeds=[0, 1, 2])[1].exploratory
