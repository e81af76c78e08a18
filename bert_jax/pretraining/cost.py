"""What training costs in FLOPs: two for each multiply-add of a matrix product, and twice that again going backward."""

from bert_jax.batches.masks import slot_count
from bert_jax.config.schema import Config, ModelConfig
from bert_jax.objectives.replaced_tokens import generator_config
from bert_jax.objectives.span_boundary import OFFSET_WIDTH


def flops_per_row(config: Config, vocab_size: int) -> int:
    """As computed, padding included. The optimiser and the small sentence head are left out."""
    model, objective, length = config.model, config.objective, config.data.length
    slots = length - 2 if objective.token == "clm" else slot_count(config.mask, length)
    if objective.token == "rtd":
        generator = generator_config(model, objective.generator_size)
        products = _encoder(generator, length, slots) + slots * _token_head(generator, vocab_size)
        return 6 * (products + _encoder(model, length, length) + length * model.width**2)
    read = slots * (3 if objective.span_boundary else 1) + (objective.sentence != "none")
    products = _encoder(model, length, read) + slots * _token_head(model, vocab_size)
    if objective.span_boundary:
        products += slots * ((2 * model.width + OFFSET_WIDTH) * model.width + _token_head(model, vocab_size))
    return 6 * products


def _encoder(model: ModelConfig, length: int, read: int) -> int:
    width = model.width
    projection = length * model.embedding_width * width * (model.embedding_width != width)
    if model.block == "cbow":
        return projection + read * length * width
    keys_and_values = length * 2 * width**2
    for_each_query = (
        2 * width**2 + 2 * length * width + (3 if model.block == "modern" else 2) * width * model.feed_forward
    )
    return projection + model.layers * keys_and_values + ((model.layers - 1) * length + read) * for_each_query


def _token_head(model: ModelConfig, vocab_size: int) -> int:
    return model.embedding_width * (model.width + vocab_size)
