"""What each of our weights is called in each family of Transformers. Import and export both read these tables."""

from dataclasses import dataclass, replace

from bert_jax.config.schema import ModelConfig
from bert_jax.objectives.task import Head

Names = dict[str, str]  # our layer -> theirs. Several of theirs, with spaces between, are joined into one of ours.

POOLED_KINDS = ("classify", "regress")  # the tasks with one answer for a whole text


@dataclass(frozen=True)
class Family:
    classes: str  # how its class names begin
    base: str  # the prefix of the encoder's weights
    stem: Names  # within `base`
    block_prefix: str
    block: Names
    heads: Names  # of pre-training
    decoder: str  # their name for the embedding table in its second role
    pooled: Names  # the head for a whole text
    pooled_hidden: str
    activations: tuple[str, ...] = ("gelu",)  # those that it applies everywhere that we do
    skips_positions: bool = False  # positions begin after the padding token's id
    causal_class: str = ""
    qa_output: str = "qa_outputs"

    def hidden(self, kind: str) -> str:
        """The hidden layer that its head for this kind of task has."""
        return self.pooled_hidden if kind in POOLED_KINDS or self.pooled_hidden == "gelu_norm" else ""

    def names(self, config: ModelConfig, head: Head | None) -> Names:
        encoder = dict(self.stem)
        for depth in range(1 if config.share_layers else config.layers):
            prefix = self.block_prefix.format(depth)
            encoder |= {f"encoder.block_{depth}.{ours}": _within(prefix, theirs) for ours, theirs in self.block.items()}
        heads = self.heads
        if head:
            heads = dict(self.pooled) if self.hidden(head.kind) else {}
            if head.kind not in POOLED_KINDS:
                heads["task.output"] = self.qa_output if head.kind == "qa" else "classifier"
        return {ours: _within(self.base, theirs) for ours, theirs in encoder.items()} | heads


def _within(prefix: str, names: str) -> str:
    return " ".join(f"{prefix}.{name}" for name in names.split())


def _token_head(transform: str, norm: str, bias: str) -> Names:
    return {"tokens.transform": transform, "tokens.norm": norm, "tokens": bias}


_EMBEDDINGS = {
    "embeddings.tokens": "embeddings.word_embeddings",
    "embeddings.positions": "embeddings.position_embeddings",
    "embeddings.segments": "embeddings.token_type_embeddings",
    "embeddings.norm": "embeddings.LayerNorm",
}
_BERT_BLOCK = {
    "qkv": "attention.self.query attention.self.key attention.self.value",
    "attention_out": "attention.output.dense",
    "attention_norm": "attention.output.LayerNorm",
    "up": "intermediate.dense",
    "down": "output.dense",
    "feed_forward_norm": "output.LayerNorm",
}
_ALBERT_BLOCK = {
    "qkv": "attention.query attention.key attention.value",
    "attention_out": "attention.dense",
    "attention_norm": "attention.LayerNorm",
    "up": "ffn",
    "down": "ffn_output",
    "feed_forward_norm": "full_layer_layer_norm",
}
_MODERN_BLOCK = {
    "qkv": "attn.Wqkv",
    "attention_out": "attn.Wo",
    "attention_norm": "attn_norm",
    "up": "mlp.Wi",
    "down": "mlp.Wo",
    "feed_forward_norm": "mlp_norm",
}
_OWN_CLASSIFIER = {"task.hidden": "classifier.dense", "task.output": "classifier.out_proj"}

BERT = Family(
    classes="Bert",
    base="bert",
    stem=_EMBEDDINGS,
    block_prefix="encoder.layer.{}",
    block=_BERT_BLOCK,
    heads=_token_head("cls.predictions.transform.dense", "cls.predictions.transform.LayerNorm", "cls.predictions")
    | {"sentence.pooler": "bert.pooler.dense", "sentence.classifier": "cls.seq_relationship"},
    decoder="cls.predictions.decoder",
    pooled={"task.hidden": "bert.pooler.dense", "task.output": "classifier"},
    pooled_hidden="tanh",
    activations=("gelu", "gelu_tanh"),
    causal_class="BertLMHeadModel",
)
ROBERTA = replace(
    BERT,
    classes="Roberta",
    base="roberta",
    heads=_token_head("lm_head.dense", "lm_head.layer_norm", "lm_head"),
    decoder="lm_head.decoder",
    pooled=_OWN_CLASSIFIER,
    activations=("gelu",),
    skips_positions=True,
    causal_class="RobertaForCausalLM",
)
ALBERT = replace(
    BERT,
    classes="Albert",
    base="albert",
    stem=_EMBEDDINGS | {"encoder.projection": "encoder.embedding_hidden_mapping_in"},
    block_prefix="encoder.albert_layer_groups.{}.albert_layers.0",
    block=_ALBERT_BLOCK,
    heads=_token_head("predictions.dense", "predictions.LayerNorm", "predictions")
    | {"sentence.pooler": "albert.pooler", "sentence.classifier": "sop_classifier.classifier"},
    decoder="predictions.decoder",
    pooled={"task.hidden": "albert.pooler", "task.output": "classifier"},
    causal_class="",
)
ELECTRA = replace(
    BERT,
    classes="Electra",
    base="electra",
    stem=_EMBEDDINGS | {"encoder.projection": "embeddings_project"},
    heads=_token_head("generator_predictions.dense", "generator_predictions.LayerNorm", "generator_lm_head")
    | {
        "detector.transform": "discriminator_predictions.dense",
        "detector.classifier": "discriminator_predictions.dense_prediction",
    },
    decoder="generator_lm_head",
    pooled=_OWN_CLASSIFIER,
    pooled_hidden="gelu",
    activations=("gelu",),
    causal_class="ElectraForCausalLM",
)
MODERNBERT = Family(
    classes="ModernBert",
    base="model",
    stem={
        "embeddings.tokens": "embeddings.tok_embeddings",
        "embeddings.norm": "embeddings.norm",
        "encoder.final_norm": "final_norm",
    },
    block_prefix="layers.{}",
    block=_MODERN_BLOCK,
    heads=_token_head("head.dense", "head.norm", "decoder"),
    decoder="decoder",
    pooled={"task.hidden": "head.dense", "task.norm": "head.norm", "task.output": "classifier"},
    pooled_hidden="gelu_norm",
    qa_output="classifier",
)
FAMILIES = {
    "bert": BERT,
    "roberta": ROBERTA,
    "xlm-roberta": replace(ROBERTA, classes="XLMRoberta", causal_class="XLMRobertaForCausalLM"),
    "albert": ALBERT,
    "electra": ELECTRA,
    "modernbert": MODERNBERT,
    "modernbert-decoder": replace(
        MODERNBERT,
        classes="ModernBertDecoder",
        block=_MODERN_BLOCK | {"qkv": "attn.q_proj attn.k_proj attn.v_proj"},
        heads=_token_head("lm_head.dense", "lm_head.norm", "decoder"),
        causal_class="ModernBertDecoderForCausalLM",
    ),
}
TASK_CLASSES = {
    "classify": "ForSequenceClassification",
    "regress": "ForSequenceClassification",
    "tag": "ForTokenClassification",
    "qa": "ForQuestionAnswering",
}


def nearest_family(config: ModelConfig, token_objective: str, began_as: str | None) -> str:
    """The family that a run exports as. One that went on from another model stays what that was, if it can."""
    if config.block == "modern":
        return "modernbert-decoder" if token_objective == "clm" else "modernbert"
    if config.share_layers:
        return "albert"
    if began_as in ("roberta", "xlm-roberta"):
        return began_as
    if began_as == "electra" or token_objective == "rtd" or config.embedding_width != config.width:
        return "electra"
    return "bert"


def their_tensors(path: str, names: Names) -> list[str]:
    """The tensors that make up our weight at `path`. Empty where the family has no place for it."""
    layer, _, leaf = path.rpartition(".")
    theirs = names.get(path) or names.get(layer, "")
    return [f"{name}.{'bias' if leaf == 'bias' else 'weight'}" for name in theirs.split()]
