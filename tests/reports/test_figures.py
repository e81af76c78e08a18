import json
import random
import re

import matplotlib
import pytest
from matplotlib.text import Text
from reports.made_up import UNIGRAM, compared, exam, write_run, write_sweep

from bert_jax.reports import curves, drawing, effects, svg
from bert_jax.reports.plots import Chart, HeatMap, axis
from bert_jax.reports.runs import read_log
from bert_jax.reports.samples import sample_blocks
from bert_jax.reports.study import read_study


def response(folder, settings, losses=None, **declared):
    arms = {str(n): [loss, loss + 0.1] for n, loss in enumerate(losses or [3.0] * len(settings))}
    sweep = write_sweep(folder, arms, seeds=2, varied=list(settings[-1]), settings=settings, **declared)
    return next((figure.views["mlm_loss"] for figure in effects.response_figures(compared(sweep))), None)


def test_the_forest_puts_each_interval_where_its_numbers_say(tmp_path):
    sweep = write_sweep(tmp_path, {"a": [3, 3, 3], "b": [3.1, 3.2, 3.9], "c": []}, margin=0.5)
    (figure,) = effects.forest_figures(compared(sweep))
    forest = figure.views["mlm_loss"]
    assert [effect.verdict for effect in forest.effects] == ["inconclusive", "no verdict"]
    assert forest.sides == ("better", "worse") and forest.effects[0].seeds == pytest.approx([0.1, 0.2, 0.9])

    page = svg.plot_html(forest)
    ticks = {text: float(x) for x, text in re.findall(r'<text x="([\d.]+)%" y="17">(.*?)<', page)}
    places = re.search(r'"margin" x="([\d.]+)%".*<line x1="([\d.]+)%" x2="([\d.]+)%"', page).groups()
    read_off = [(float(place) - ticks["0"]) / (ticks["+1"] - ticks["0"]) for place in places]
    assert read_off == pytest.approx([-0.5, -0.68, 1.48], abs=0.005)
    drawn = drawing.draw(figure, {}).axes[0].lines[1].get_xdata()
    assert list(drawn) == pytest.approx([-0.68, 0.4, 1.48], abs=0.005)


def test_one_numeric_axis_gives_a_curve_in_the_order_of_its_values(tmp_path):
    settings = [{"mask.rate": rate, "mask.final_rate": 0} for rate in (0.15, 0.4, 0.1)]
    chart = response(tmp_path, settings, [3.0, 2.0, 4.0])
    means, _, baseline = chart.series
    assert (chart.x.label, means.x, means.y) == ("mask.rate", [0.1, 0.15, 0.4], pytest.approx([4.05, 3.05, 2.05]))
    assert baseline.y[0] == pytest.approx(3.05)


def test_a_wide_axis_is_logarithmic(tmp_path):
    chart = response(tmp_path, [{"train.learning_rate": rate} for rate in (1e-4, 1e-3, 1e-2)])
    assert {text: chart.x.share(tick) for tick, text in chart.x.ticks.items()}["0.001"] == pytest.approx(0.5)


def test_two_axes_give_a_heat_map(tmp_path):
    settings = [{"mask.unit": unit, "mask.rate": rate} for unit in ("word", "token") for rate in (0.3, 0.15, 0.4)]
    grid = response(tmp_path, settings[:-1], [3.0, 3.2, 2.6, 3.0, 2.8])
    assert isinstance(grid, HeatMap) and (grid.rows, grid.columns) == (["0.15", "0.3", "0.4"], ["word", "token"])
    means = [[tile.lines[0] for tile in row] for row in grid.tiles]
    assert means == [["3.250", "2.850"], ["3.050", "3.050"], ["2.650", "–"]]
    (loss, gain), (none, _), (more, _) = ([bytes.fromhex(tile.colour[1:]) for tile in row] for row in grid.tiles)
    assert loss[0] > loss[1] and more[0] < gain[0] < gain[1] and set(none) == {255}


@pytest.mark.parametrize(
    "settings",
    [
        [{"mask.unit": unit} for unit in ("token", "word", "span")],
        [{"model.share_layers": flag} for flag in (False, True)],
        [{"mask.copies": copies} for copies in (0, 1, 10)],  # 0 is the most copies, not the fewest
        [{"model.layers": n, "model.width": 64 * n} for n in (1, 2, 3, 4)],
        [{"data.length": length} for length in (32, 64, 128)],  # each sat another exam
    ],
)
def test_what_is_no_axis_gives_no_figure(tmp_path, settings):
    assert response(tmp_path, settings) is None


def test_steps_that_follow_from_equal_flops_are_no_axis(tmp_path):
    settings = [{"model.layers": n, "train.steps": 1200 // n} for n in (1, 2, 3)]
    assert isinstance(response(tmp_path, settings, equal_flops=True), Chart)
    assert next(iter(next(curves.curve_figures(read_study([tmp_path]))).views)) == "FLOPs"


def test_the_band_is_over_finished_seeds_and_other_runs_are_drawn_apart(tmp_path):
    stopped = {"state": "unfinished", "metrics": exam(1.0), "data": {"synthetic": True}}
    (figure,) = curves.curve_figures(read_study([write_sweep(tmp_path, {"a": [3.0, 4.0, stopped]})]))
    mean, apart, frequencies = figure.views["tokens"].series
    assert (mean.y[-1], mean.band[0][-1], mean.band[1][-1], frequencies.y[0]) == (3.5, 3.0, 4.0, UNIGRAM)
    assert (apart.x[-1], apart.y[-1]) == (2e6, 2.0)
    ends = {view.x.label: view.series[0].x[-1] for view in figure.views.values()}
    assert ends == {"tokens": 4e6, "FLOPs": 3.6e13, "minutes": 6}
    assert "synthetic" in figure.views["time"].y.label and len(drawing.draw(figure, {}).axes) == 3


def test_a_run_that_blows_up_does_not_flatten_the_rest(tmp_path):
    sweep = write_sweep(tmp_path, {"a": [3.0, {"state": "diverged"}]})
    with (sweep / "arm0/seed-1/metrics.jsonl").open("a") as log:
        log.write(json.dumps({"step": 600, "tokens": 3e6, "flops": 1, "seconds": 1, "tune/mlm_loss": 1e9}))
    chart = next(curves.curve_figures(read_study([sweep]))).views["tokens"]
    assert chart.series[1].y[-1] == chart.y.high < 10


@pytest.mark.parametrize(
    ("arms", "expected"), [([{}], ["train/loss"]), ([exam(3), {"clm_loss": 3}], ["tune/mlm_loss", "tune/clm_loss"])]
)
def test_each_kind_of_loss_has_its_own_figure(tmp_path, arms, expected):
    runs = [write_run(tmp_path / str(seed), seed, metrics) for seed, metrics in enumerate(arms)]
    assert curves.loss_keys(read_study(runs)) == expected


def test_a_long_log_is_thinned_but_keeps_its_exams_and_its_end(tmp_path):
    lines = [{"step": step} | ({"tune/mlm_loss": 3} if step % 997 == 0 else {}) for step in range(5000)]
    (tmp_path / "log").write_text("\n".join(map(json.dumps, lines)))
    steps = [line["step"] for line in read_log(tmp_path / "log")]
    assert len(steps) < 400 and {*range(0, 5000, 997), 4999} <= set(steps)


def test_positions_are_grouped_by_the_weight_of_their_targets(tmp_path):
    found = {"accuracy": [None, 0.5, 1.0, 0.0, *[None] * 28], "targets": [0, 9, 3, 1, *[0] * 28]}
    (figure,) = curves.position_figures(read_study([write_run(tmp_path, result={"by_position": found})]))
    (line,) = figure.views["position"].series
    assert (line.x, line.y) == ([1, 2.25], [0.5, 0.75])


def test_arms_stand_side_by_side_only_on_the_same_row(tmp_path):
    def guessing(tokens, guess):
        return [{"result": {"samples": [{"tokens": tokens, "targets": [1], "guesses": [guess]}]}}]

    arms = {"a": guessing(["a", "cat"], "cat"), "b": guessing(["a", "cat"], "dog"), "c": guessing(["a", "c"], "d")}
    blocks = sample_blocks(read_study([write_sweep(tmp_path, arms | {"electra": [3]})]))
    tables = [[[cell.text for cell in row] for row in block.rows] for block in blocks if hasattr(block, "rows")]
    assert tables == [[["a", "cat ✓"], ["b", "dog"]], [["c", "d"]]]


def test_files_name_by_number_what_their_font_lacks(awkward):
    comparison = compared(awkward)
    (figure,) = effects.forest_figures(comparison)
    with matplotlib.rc_context(drawing.STYLE):
        texts = {text.get_text() for text in drawing.draw(figure, drawing.stand_ins(comparison.study)).findobj(Text)}
    assert "arm 4" in texts and any(r"$\frac$" in text for text in texts)
    assert drawing.legible("感情/f1_人 é", {"感情": "task 2"}) == "task 2/f1_? é"


def test_the_font_has_every_letter_that_is_let_through():
    font = matplotlib.font_manager.get_font(matplotlib.font_manager.findfont(drawing.STYLE["font.family"]))
    assert {code for code in range(0x10000) if not drawing.UNDRAWABLE.match(chr(code))} <= set(font.get_charmap())


def test_an_axis_holds_its_values_and_its_ticks_say_where_they_are():
    draws = random.Random(0)
    for _ in range(500):
        centre, spread = draws.choice([0, 0.8, -3, 1e4]), draws.choice([0, 1e-17, 1e-5, 0.03, 1, 1e6])
        values = [draws.gauss(centre, spread) for _ in range(draws.randint(1, 4))]
        found = axis("", values)
        assert all(0 < found.share(value) < 1 for value in values) and 2 <= len(found.ticks) <= 8
        assert all(
            found.share(float(text)) == pytest.approx(found.share(at), abs=1e-3) for at, text in found.ticks.items()
        )
