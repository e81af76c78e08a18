import dataclasses
import re

import pytest
from support import resolved

from bert_jax import UserError, load_config
from bert_jax.config.presets import shipped
from bert_jax.config.resolve import resolve
from bert_jax.config.schema import FIELDS, differences
from bert_jax.sweeps.experiment import load_experiment, plan_arms

SIZES = ("toy", "tiny", "mini", "small", "base", "large")
RECIPES = sorted(set(shipped("configs")) - set(SIZES))


def test_derived_values_follow_overrides():
    config = resolved("base", model__width=256, objective__sentence="sop", data__length=64)
    assert (config.model.heads, config.model.feed_forward, config.model.embedding_width) == (4, 1024, 256)
    assert (config.data.format, config.exam.length) == ("swapped_pairs", 64)
    assert resolved("modern:tiny", model__width=512).model.init_std == 1 / 32


def test_text_takes_the_type_of_its_field():
    config = resolved(train__steps="1e3", data__short_rows="0.01", data__lowercase="False", mask__unit="Word")
    assert (config.train.steps, config.data.short_rows, config.data.lowercase) == (1000, 0.01, False)
    assert config.mask.unit == "word"
    assert resolved(mask__shares="100.0/ 0/0").mask.shares == "100/0/0"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"mask__rate": 15}, "mask.rate must lie in (0, 1], not 15. For 15%, write 0.15."),
        ({"mask__rate": "nan"}, "mask.rate must lie in"),
        ({"mask__rate": 0}, "mask.rate must lie in"),
        ({"mask__rate": "0,15"}, "mask.rate must be a number"),
        ({"mask__rat": 0.1}, "Did you mean mask.rate?"),
        ({"train__steps": 1.5}, "train.steps must be a whole number"),
        ({"train__steps": "inf"}, "train.steps must be a whole number"),
        ({"train__steps": True}, "train.steps must be a whole number"),
        ({"train__steps": 0, "train__epochs": 0}, "train.steps is 0"),
        ({"train__steps": 5, "train__epochs": 1}, "both set"),
        ({"mask__shares": "80/10"}, "mask.shares must be three"),
        ({"mask__shares": "80/10/20"}, "add up to 100"),
        ({"mask__shares": "120/-10/-10"}, "mask.shares"),
        ({"mask__unit": "phrase"}, "Choose from: token, word, ngram, span"),
        ({"mask__max_words": 5}, "mask.max_words=5 means nothing with mask.unit=token"),
        ({"objective__span_boundary": True}, "objective.span_boundary needs"),
        ({"objective__rtd_weight": 5}, "objective.rtd_weight=5.0 means nothing with objective.token=mlm"),
        ({"objective__token": "clm", "mask__rate": 0.3}, "mask.rate=0.3 means nothing with objective.token=clm"),
        ({"objective__token": "clm", "objective__sentence": "nsp"}, "objective.sentence=nsp means nothing"),
        ({"model__block": "cbow", "objective__token": "rtd"}, "model.block=cbow needs"),
        ({"data__format": "full_sentences"}, "objective.sentence=nsp needs data.format=random_pairs"),
        ({"data__length": 513}, "need model.positions=513"),
        ({"model__heads": 5}, "model.width=64 must be a multiple of 5"),
        ({"train__micro_batches": 5}, "train.batch_size=32 must be a multiple"),
        ({"data__source": ""}, "data.source is not set"),
    ],
)
def test_a_bad_setting_is_refused_by_name(settings, message):
    with pytest.raises(UserError, match=re.escape(message)):
        resolved(**settings)


def test_an_override_clears_what_it_makes_moot():
    config = resolved("bert:toy", objective__token="clm")
    assert (config.objective.sentence, config.mask.copies) == ("none", 0)
    assert resolved("roberta:toy", objective__sentence="sop").data.format == "swapped_pairs"


def test_a_config_refuses_a_misspelt_field_in_python():
    with pytest.raises(AttributeError, match="rate"):
        load_config("tiny").mask.rat = 0.3


def test_a_users_file_is_a_preset(tmp_path):
    file = tmp_path / "mine.py"
    file.write_text(
        "import bert_jax\ndef get_config(size='toy'):\n    config = bert_jax.load_config(size)\n"
        "    config.mask.rate = 0.25\n    return config\n"
    )
    assert load_config(file).mask.rate == 0.25
    assert load_config(f"{file}:mini", {"seed": 3}).model.width == 256
    file.write_text(file.read_text().replace("mask.rate", "mask.rat"))
    with pytest.raises(UserError, match="mine.py, line 4: AttributeError"):
        load_config(file)


@pytest.mark.parametrize(("name", "message"), [("tniy", "Did you mean tiny"), ("tiny:bert", "RECIPE:SIZE")])
def test_an_unknown_preset_is_refused(name, message):
    with pytest.raises(UserError, match=message):
        load_config(name)


@pytest.mark.parametrize("recipe", RECIPES)
@pytest.mark.parametrize("size", SIZES)
def test_every_recipe_works_at_every_size(recipe, size):
    assert resolved(f"{recipe}:{size}").model.width == resolved(size).model.width


@pytest.mark.parametrize("recipe", [*(f"{recipe}:tiny" for recipe in RECIPES), "tiny"])
@pytest.mark.parametrize("experiment", shipped("experiments"))
def test_every_experiment_gives_distinct_arms_on_every_recipe(experiment, recipe):
    arms = plan_arms(load_experiment(experiment), recipe, {"data.source": "text"}, {})
    assert len({(arm.config, str(arm.settings)) for arm in arms}) == len(arms) > 1


def test_differences_ignore_what_cannot_change_the_result():
    one, other = resolved(), resolved(mask__rate=0.4, train__checkpoint_every=7, data__source="moved")
    assert differences(dataclasses.asdict(one), dataclasses.asdict(other)) == {"mask.rate": (0.15, 0.4)}


def test_the_manual_lists_every_setting_with_its_default(request):
    manual = (request.config.rootpath / "docs/configuration.md").read_text()
    listed = dict(re.findall(r"^\| `((?:seed|\w+\.\w+))` \| `?([^|`]*)`? \|", manual, re.MULTILINE))
    assert listed == {name: str(field.default).lower() for name, field in FIELDS.items()}


def test_resolving_leaves_the_users_config_alone():
    config = load_config("toy", {"data.source": "text"})
    resolve(config)
    assert config.data.format == "auto"
