"""Results as text for a terminal."""

import os
import sys
from typing import Any

_COLOURS = {"masked": 33, "random": 31, "unchanged": 32}  # yellow, red, green


def store(summary: dict[str, Any]) -> str:
    lines = [f"Token store{' (synthetic)' if summary['synthetic'] else ''}: {summary['path']}"]
    lines.append(f"Vocabulary: {summary['vocab_size']:,} entries; {summary['unknown_rate']:.3%} of tokens are unknown")
    for split in ("train", "tune", "report"):
        lines.append(f"{split:>8}: " + ", ".join(f"{count:,} {unit}" for unit, count in summary[split].items()))
    if summary["skipped_empty"]:
        lines.append(f"Skipped {summary['skipped_empty']:,} records with no text.")
    if not summary["report"]["tokens"]:
        lines.append("No documents are held out, so runs on this text have no exam.")
    return "\n".join(lines)


def rows(preview: dict[str, Any]) -> str:
    pair = ("in order", "swapped") if preview["format"] == "swapped_pairs" else ("next", "from another document")
    lines = [f"{preview['format']}. A target reads {{shown→original}}, or {{original}} if it is shown unchanged.", ""]
    for number, row in enumerate(preview["rows"], 1):
        tokens = [_printable(token) for token in row["input"]]
        for at in row["targets"]:
            tokens[at] = _target(tokens[at], _printable(row["original"][at]), preview["mask_token"])
        label = "" if row["sentence_label"] is None else f", second segment {pair[row['sentence_label']]}"
        lines += [f"Row {number}: {len(tokens)} tokens, {len(row['targets'])} targets{label}", " ".join(tokens), ""]
    rates = ", ".join(f"{name.replace('_', ' ')} {rate:.1%}" for name, rate in preview["rates"].items())
    return "\n".join([*lines, f"Realised rates: {rates}", *preview["notes"]])


def _printable(token: str) -> str:
    return token if token.isprintable() else ascii(token)[1:-1]


def _target(shown: str, original: str, mask_token: str) -> str:
    kind = "unchanged" if shown == original else "masked" if shown == mask_token else "random"
    text = f"{{{original}}}" if kind == "unchanged" else f"{{{shown}→{original}}}"
    has_colour = (sys.stdout.isatty() or os.environ.get("FORCE_COLOR")) and not os.environ.get("NO_COLOR")
    return f"\033[1;{_COLOURS[kind]}m{text}\033[0m" if has_colour else text


def run(result: dict[str, Any], workdir: str) -> str:
    lines = [
        f"{result['step']:,} steps, {result['tokens']:,} tokens, {result['epochs']:.3g} epochs, "
        f"{result['tokens_per_second']:,.0f} tokens/s; training loss {result['training_loss']:.4f}",
        "Exam, on held-out text:" if result["metrics"] else "No exam: no documents were held out.",
        *(f"  {name:<22}{score:8.4f}" for name, score in result["metrics"].items()),
        f"Run: {workdir}",
    ]
    return "\n".join(lines)
