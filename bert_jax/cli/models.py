"""`fill-mask` and `export`."""

from typing import Any

from absl import flags

import bert_jax
from bert_jax.cli.command import CACHE_DIR, MODEL, Command, Flag, Outcome, printable


def _fill_mask(given: Any, _: dict[str, Any], texts: list[str]) -> Outcome:
    options = {"data": given.data, "encoding": given.encoding, "cache_dir": given.cache_dir}
    filled = bert_jax.fill_mask(given.model, texts, given.top_k, given.candidates, **options)
    lines = []
    for item in filled["texts"]:
        lines.append(printable(item["text"]))
        for number, guesses in enumerate(item["masks"], 1):
            lines += [f"  Mask {number}"] * (len(item["masks"]) > 1)
            lines += [f"  {guess['probability']:8.4f}  {printable(guess['token'])}" for guess in guesses]
    return Outcome(filled, "\n".join(lines))


def _export(given: Any, _: dict[str, Any], __: list[str]) -> Outcome:
    exported = bert_jax.export(given.model, given.out, given.step)
    left_out = f" Heads that it has no place for: {', '.join(exported['left_out'])}." if exported["left_out"] else ""
    return Outcome(exported, f"Wrote {given.out}, a {exported['architecture']}.{left_out}")


FILL_MASK = Command(
    "show the likeliest tokens for each [MASK] in some texts",
    (
        MODEL,
        Flag("data", "a file with a text on each line"),
        Flag("encoding", "of that file", default="utf-8"),
        Flag("top_k", "tokens to show for each mask", flags.DEFINE_integer, 5),
        Flag("candidates", "words, joined by commas, to rank instead", flags.DEFINE_list, []),
        CACHE_DIR,
    ),
    _fill_mask,
    arguments="[TEXT...]",
)
EXPORT = Command(
    "write a model as a folder that Transformers loads",
    (
        MODEL,
        Flag("out", "a new or empty folder", is_required=True),
        Flag("step", "a kept step of a pre-training run; by default its last", flags.DEFINE_integer),
    ),
    _export,
)
