"""Every setting, with its type, default, range and help. Flags, `--help` and validation all come from here."""

import dataclasses
import functools
from dataclasses import dataclass
from typing import Any


def setting(default: Any, help: str, *allowed: str, within: str = "") -> Any:
    """A field. `allowed` lists a string's choices; `within` is a number's interval, such as "(0, 1]"."""
    return dataclasses.field(default=default, metadata={"help": help, "allowed": allowed, "within": within})


PAIR_FORMATS = ("random_pairs", "swapped_pairs", "sentence_pairs")
PACKED_FORMATS = ("full_sentences", "doc_sentences")


@dataclass(frozen=True)
class DataConfig:
    source: str = setting("", "files, folders or globs, joined by commas; tfds:NAME; or builtin:NAME (synthetic)")
    encoding: str = setting("utf-8", "encoding of the files, such as cp932")
    language: str = setting("en", "language code, for sentence splitting; ja also cuts words with MeCab")
    dictionary: str = setting("unidic_lite", "ja: MeCab's, for a learned vocabulary", "unidic_lite", "ipadic")
    column: str = setting("", "column, key or feature that holds the text; empty finds it by its usual names")
    tokenizer: str = setting("train", "train (learn WordPiece from the corpus), or a Hugging Face folder or hub name")
    vocab_size: int = setting(30522, "most entries in a learned vocabulary", within="[8, 1000000]")
    lowercase: bool = setting(True, "fold case in a learned vocabulary; accents and voicing marks always stay")
    held_out: float = setting(0.02, "share of documents kept for the exam; 0 for no exam", within="[0, 0.5]")
    length: int = setting(128, "tokens in a row, special tokens included", within="[8, 32768]")
    format: str = setting(
        "auto", "what a row holds; auto follows objective.sentence", "auto", *PAIR_FORMATS, *PACKED_FORMATS
    )
    short_rows: float = setting(0.0, "share of rows cut to a random length (BERT: 0.1)", within="[0, 1]")


@dataclass(frozen=True)
class MaskConfig:
    rate: float = setting(0.15, "share of ordinary tokens that are targets", within="(0, 1]")
    final_rate: float = setting(0.0, "rate at the last step, reached linearly; 0 keeps mask.rate", within="[0, 1]")
    shares: str = setting("80/10/10", "percent of targets shown as [MASK] / a random token / unchanged")
    unit: str = setting("token", "what is chosen at once", "token", "word", "ngram", "span")
    max_words: int = setting(0, "longest n-gram or span; 0 is 3 for n-grams and 10 for spans", within="[0, 64]")
    random_tokens: str = setting("uniform", "how random tokens are drawn", "uniform", "by_frequency")
    copies: int = setting(0, "static masks: fixed copies of the corpus; 0 masks anew each epoch", within="[0, 1e6]")


@dataclass(frozen=True)
class ObjectiveConfig:
    token: str = setting("mlm", "masked tokens, replaced-token detection or left-to-right", "mlm", "rtd", "clm")
    sentence: str = setting("nsp", "next sentence, sentence order or no sentence loss", "nsp", "sop", "none")
    span_boundary: bool = setting(False, "also predict each span from the two tokens around it")
    generator_size: float = setting(0.25, "rtd: the generator's share of the model's width", within="(0, 1]")
    rtd_weight: float = setting(50.0, "rtd: weight of the discriminator's loss", within="(0, 1e4]")


@dataclass(frozen=True)
class ModelConfig:
    block: str = setting("bert", "BERT's block, ModernBERT's, or a mean of nearby embeddings", "bert", "modern", "cbow")
    layers: int = setting(12, "number of blocks", within="[1, 256]")
    width: int = setting(768, "hidden size", within="[2, 65536]")
    heads: int = setting(0, "attention heads; 0 is width / 64", within="[0, 1024]")
    feed_forward: int = setting(0, "inner size; 0 is 4 x width, or 8/3 x width for modern", within="[0, 262144]")
    embedding_width: int = setting(0, "size of factorised embeddings; 0 is width", within="[0, 65536]")
    share_layers: bool = setting(False, "use one block's weights at every depth")
    positions: int = setting(512, "size of the position table", within="[8, 32768]")
    segments: int = setting(2, "size of the segment table; RoBERTa has 1", within="[1, 16]")
    activation: str = setting("gelu", "exact GELU, or the tanh form that ALBERT has", "gelu", "gelu_tanh")
    norm_epsilon: float = setting(0.0, "of layer norm; 0 is 1e-12, or 1e-5 for modern", within="[0, 1)")
    window: int = setting(5, "cbow: tokens read on each side", within="[1, 32768]")
    dropout: float = setting(0.1, "dropout on embeddings and block outputs", within="[0, 1)")
    attention_dropout: float = setting(0.1, "dropout on attention probabilities", within="[0, 1)")
    recompute: bool = setting(False, "recompute each block going backward: less memory, a third more arithmetic")
    kernels: bool = setting(False, "use Triton kernels on an NVIDIA GPU; they have not yet run on one")
    init_std: float = setting(0.02, "scale of the initial weights; 0 is 1 / sqrt(2 x width)", within="[0, 1]")


@dataclass(frozen=True)
class TrainConfig:
    start_from: str = setting("", "the run or published model to go on from; --model sets it, with the architecture")
    steps: int = setting(1_000_000, "optimiser updates", within="[0, 1e8]")
    epochs: float = setting(0.0, "passes over the data, instead of train.steps", within="[0, 1e6]")
    batch_size: int = setting(256, "rows in an update, over all devices and micro-batches", within="[1, 1048576]")
    micro_batches: int = setting(1, "parts that a batch is split into, to save memory", within="[1, 65536]")
    shard_weights: bool = setting(False, "split weights and optimiser state among the devices (FSDP)")
    optimizer: str = setting("adamw", "bert_adam has no bias correction", "adamw", "bert_adam", "lamb", "muon")
    learning_rate: float = setting(1e-4, "peak learning rate", within="(0, 10]")
    schedule: str = setting("linear", "decay after warm-up; wsd stays level, then falls", "linear", "cosine", "wsd")
    warmup: float = setting(0.1, "share of the steps spent warming up", within="[0, 1)")
    decay: float = setting(0.2, "wsd: share of the steps spent falling", within="(0, 1]")
    layer_decay: float = setting(1.0, "each layer's learning rate as a share of the next one's", within="(0, 1]")
    weight_decay: float = setting(0.01, "decoupled decay of matrices and embeddings", within="[0, 10]")
    beta2: float = setting(0.999, "decay of Adam's second moment", within="(0, 1)")
    clip_norm: float = setting(1.0, "largest global gradient norm; 0 does not clip", within="[0, 1e6]")
    precision: str = setting("auto", "of activations; auto is bfloat16 on accelerators", "auto", "float32", "bfloat16")
    log_every: int = setting(20, "steps between lines of metrics.jsonl", within="[1, 1e8]")
    checkpoint_every: int = setting(1000, "steps between checkpoints; the last step is always saved", within="[1, 1e8]")
    keep_checkpoints: int = setting(2, "newest checkpoints kept; 0 keeps all", within="[0, 1e6]")


@dataclass(frozen=True)
class ExamConfig:
    rows: int = setting(1024, "most rows in a paper; learning curves use a quarter as many", within="[4, 1e6]")
    length: int = setting(0, "tokens in an exam row; 0 is data.length", within="[0, 32768]")
    every: int = setting(0, "steps between points of the learning curve; 0 gives ten points", within="[0, 1e8]")


@dataclass(frozen=True)
class Config:
    seed: int = setting(0, "decides initial weights, row order, pairs, masks and dropout", within="[0, 4294967295]")
    data: DataConfig = DataConfig()
    mask: MaskConfig = MaskConfig()
    objective: ObjectiveConfig = ObjectiveConfig()
    model: ModelConfig = ModelConfig()
    train: TrainConfig = TrainConfig()
    exam: ExamConfig = ExamConfig()


SECTIONS: dict[str, Any] = {field.name: field.type for field in dataclasses.fields(Config) if not field.metadata}
FIELDS: dict[str, dataclasses.Field] = {
    "seed": dataclasses.fields(Config)[0],
    **{f"{name}.{field.name}": field for name, section in SECTIONS.items() for field in dataclasses.fields(section)},
}

DURATION = {"train.steps", "train.epochs"}  # one setting in two units

# Two runs that differ only in these are the same run. The text is known by its hash, not by where it lies.
INCIDENTAL = (
    "data.source",
    "data.encoding",
    "data.column",
    "data.tokenizer",
    "model.recompute",
    "model.kernels",
    "train.micro_batches",
    "train.shard_weights",
    "train.log_every",
    "train.checkpoint_every",
    "train.keep_checkpoints",
    "exam.every",
)


# Fields of the model that trained weights leave free.
FREE_OF_WEIGHTS = ("dropout", "attention_dropout", "recompute", "kernels")
# What weights depend on. The other fields of the model concern only training.
ARCHITECTURE = tuple(
    name for name in FIELDS if name.startswith("model.") and not name.endswith((*FREE_OF_WEIGHTS, "init_std"))
)
# Those that fine-tuning takes. Its model and its data are given otherwise.
TASK_SETTINGS = (
    *("seed", "data.length", "data.encoding", *(f"model.{name}" for name in FREE_OF_WEIGHTS)),
    *(name for name in FIELDS if name.startswith("train.") and not name.endswith(("start_from", "keep_checkpoints"))),
)


def flatten(nested: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """{"mask": {"rate": 0.15}} becomes {"mask.rate": 0.15}."""
    flat: dict[str, Any] = {}
    for name, value in nested.items():
        flat |= flatten(value, f"{prefix}{name}.") if isinstance(value, dict) else {prefix + name: value}
    return flat


def nest(flat: dict[str, Any], separator: str = ".") -> dict[str, Any]:
    """Undoes `flatten`."""
    nested: dict[str, Any] = {}
    for path, value in flat.items():
        *parents, name = path.split(separator)
        functools.reduce(lambda level, key: level.setdefault(key, {}), parents, nested)[name] = value
    return nested


def frozen(nested: dict[str, Any]) -> Config:
    """Undoes `dataclasses.asdict`. A setting that is absent has its default."""
    return Config(nested["seed"], **{name: kind(**nested.get(name, {})) for name, kind in SECTIONS.items()})


def differences(first: dict[str, Any], second: dict[str, Any]) -> dict[str, tuple[Any, Any]]:
    """The settings that make two nested configs different runs. One that is absent has its default."""
    one, other = flatten(first), flatten(second)
    pairs = {name: (one.get(name, field.default), other.get(name, field.default)) for name, field in FIELDS.items()}
    return {name: pair for name, pair in pairs.items() if pair[0] != pair[1] and name not in INCIDENTAL}
