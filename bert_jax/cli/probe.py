"""`probe`."""

from typing import Any

from absl import flags

import bert_jax
from bert_jax.cli.command import CACHE_DIR, MODEL, Command, Flag, Outcome, printable
from bert_jax.errors import UserError

_OPTIONS = (
    Flag("limit", "a sample: rows of each paradigm or relation, or sentences of each part", flags.DEFINE_integer),
    Flag("seed", "decides that sample, and the structural probe's training; 0 by default", flags.DEFINE_integer),
    Flag("encoding", "of the files; utf-8 by default"),
    Flag("good_column", "blimp: the acceptable sentence, if its column has an unusual name"),
    Flag("bad_column", "blimp: the other sentence"),
    Flag("paradigm_column", "blimp: what the pairs are grouped by"),
    Flag("text_column", "lama: the text with a [MASK]"),
    Flag("object_column", "lama: the word that belongs there"),
    Flag("vocabulary", "lama: a file with a word on each line, the only objects and the only guesses"),
    Flag(
        "layers", "structural: numbers joined by commas, where 0 is the embeddings; all by default", flags.DEFINE_list
    ),
    Flag("rank", "structural: of the linear maps; 64 by default", flags.DEFINE_integer),
    Flag("epochs", "structural: passes over the training sentences; 5 by default", flags.DEFINE_integer),
    Flag("eval_limit", "structural: another --limit for the dev and test parts", flags.DEFINE_integer),
)


def _probe(given: Any, _: dict[str, Any], names: list[str]) -> Outcome:
    if len(names) > 1:
        raise UserError(f"Unexpected argument '{names[1]}'. Name one probe, and write each flag as --name=value.")
    options = {flag.name: given[flag.name].value for flag in _OPTIONS if given[flag.name].present}
    if not all(layer.strip().removeprefix("-").isdecimal() for layer in options.get("layers", ())):
        raise UserError(f"--layers takes numbers, such as 8 or 4,8,-1, not {','.join(given.layers)}.")
    options |= {"layers": tuple(map(int, given.layers))} if given.layers else {}
    result = bert_jax.probe(names[0], given.model, given.data, given.workdir or None, given.cache_dir, **options)
    lines = _structural(result) if "layers" in result else _by_group(result)
    lines += [f"  {name:<26}{score:8.4f}" for name, score in result["metrics"].items()]
    lines += map(printable, result["notes"])
    if given.workdir or "layers" in result:
        lines.append(f"Saved in {given.workdir}" if given.workdir else "Add --workdir for the plot and a drawn tree.")
    return Outcome(result, "\n".join(lines))


def _by_group(result: dict[str, Any]) -> list[str]:
    if "paradigms" in result:
        return [*_table(result["paradigms"]), f"Mean over the paradigms, by {result['scoring']}:"]
    return [*_table(result["relations"]), "Mean over the relations:"]


def _structural(result: dict[str, Any]) -> list[str]:
    rows = {f"layer {row['layer']}": {key: row[key] for key in row if key != "layer"} for row in result["layers"]}
    counts = result["sentences"]
    return [
        *_table(rows | {"left-to-right chain": result["chain"]}),
        f"Layer {result['layer']}, trained on {counts['train']:,} sentences, chosen on {counts['dev']:,} and scored on "
        f"{counts['test']:,}:",
    ]


def _table(rows: dict[str, dict[str, float]]) -> list[str]:
    """Names come last, where their widths upset nothing."""
    columns = max((list(row) for row in rows.values()), key=len)

    def line(cells: list[str]) -> str:
        return "".join(cell.rjust(max(len(column), 6) + 2) for column, cell in zip(columns, cells, strict=True))

    def written(value: float | None) -> str:
        return "-" if value is None else f"{value:,}" if isinstance(value, int) else f"{value:.4f}"

    body = [f"{line([written(row.get(key)) for key in columns])}  {printable(name)}" for name, row in rows.items()]
    return [line(columns), *body]


PROBE = Command(
    "score a model's facts (lama), parse trees (structural) or grammar (blimp)",
    (
        MODEL,
        Flag("data", "a file, or a folder of them", is_required=True),
        Flag("workdir", "a new folder for result.json and any figures"),
        *_OPTIONS,
        CACHE_DIR,
    ),
    _probe,
    arguments="lama|structural|blimp",
)
