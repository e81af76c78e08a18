"""The structural probe's figures, as PNG and PDF."""

import io
from typing import Any

import matplotlib
import numpy as np
from etils import epath
from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from bert_jax.files import write_whole

FONT = "DejaVu Sans"  # matplotlib's own
STYLE: Any = {"font.family": FONT, "font.size": 8.5, "text.usetex": False, "text.parse_math": False, "pdf.fonttype": 42}
METADATA: dict[str, Any] = {"png": {"Software": None}, "pdf": {"CreationDate": None}}
BLUE, ORANGE, GREY = "#0072b2", "#d55e00", "#66707a"
TITLES = {
    "uuas": "UUAS",
    "distance_spearman": "Distance Spearman",
    "depth_spearman": "Depth Spearman",
    "root_accuracy": "Root accuracy",
}
LONGEST_LABEL = 16


def write_figures(result: dict[str, Any], folder: epath.Path) -> None:
    with matplotlib.rc_context(STYLE):
        for name, figure in {"layers": _by_layer(result), "tree": _tree(result["tree"], result["layer"])}.items():
            for kind, metadata in METADATA.items():
                figure.savefig(content := io.BytesIO(), format=kind, dpi=160, metadata=metadata)
                write_whole(folder / f"{name}.{kind}", content.getvalue())


def labels(words: list[str]) -> list[str]:
    """A word that the font cannot draw is shown as its number."""
    drawable = font_manager.get_font(font_manager.findfont(FONT)).get_charmap()
    short = [word if len(word) <= LONGEST_LABEL else f"{word[: LONGEST_LABEL - 1]}…" for word in words]
    return [
        word if word.isprintable() and all(ord(letter) in drawable for letter in word) else f"#{number}"
        for number, word in enumerate(short, 1)
    ]


def _by_layer(result: dict[str, Any]) -> Figure:
    figure, layers = Figure((6.5, 4.2)), [row["layer"] for row in result["layers"]]
    figure.subplots_adjust(0.08, 0.18, 0.98, 0.94, wspace=0.2, hspace=0.35)
    for number, (name, chosen) in enumerate(result["metrics"].items(), 1):
        axes = figure.add_subplot(2, 2, number, title=TITLES[name], xticks=layers[:: 1 + len(layers) // 14])
        axes.plot(layers, [row[name] for row in result["layers"]], "o-", color=BLUE, markersize=3, label="probe")
        axes.plot(result["layer"], chosen, "o", color=ORANGE, fillstyle="none", markersize=9, label="chosen on dev")
        axes.axhline(result["chain"][name], color=GREY, linestyle="--", linewidth=1, label="left-to-right chain")
        axes.margins(y=0.1)
        axes.spines[["top", "right"]].set_visible(False)
    figure.supxlabel("Layer (0 is the embeddings)", y=0.075, fontsize="medium")
    figure.legend(*axes.get_legend_handles_labels(), loc="lower center", ncols=3, frameon=False)
    return figure


def _tree(tree: dict[str, Any], layer: int) -> Figure:
    """Gold edges arch above the words, and recovered ones below."""
    words, gold = labels(tree["words"]), set(map(frozenset, tree["gold"]))
    widths_W = np.array([len(word) + 2.5 for word in words])
    centres_W, turn = widths_W.cumsum() - widths_W / 2, np.linspace(0, np.pi, 40)
    figure = Figure((np.clip(0.085 * widths_W.sum(), 6.5, 60), 3))
    axes = figure.add_axes((0.01, 0.12, 0.98, 0.86), xlim=(0, widths_W.sum()), ylim=(-1.15, 1.15))
    axes.set_axis_off()
    for centre, word in zip(centres_W, words, strict=True):
        axes.text(centre, 0, word, ha="center", va="center")
    styles: dict[str, dict[str, Any]] = {
        "gold": {"color": GREY},
        f"recovered from layer {layer}": {"color": BLUE},
        "recovered, but not gold": {"color": ORANGE, "linestyle": "--"},
    }
    of_gold, right, wrong = styles.values()
    arcs = [(edge, 1, of_gold) for edge in tree["gold"]]
    arcs += [(edge, -1, right if frozenset(edge) in gold else wrong) for edge in tree["recovered"]]
    longest = max((np.ptp(centres_W[edge]) for edge, _, _ in arcs), default=1)
    for edge, side, style in arcs:
        middle, span = centres_W[edge].mean(), np.ptp(centres_W[edge])
        axes.plot(middle + span / 2 * np.cos(turn), side * (0.1 + span / longest * np.sin(turn)), **style)
    handles = [Line2D([], [], label=label, **style) for label, style in styles.items()]
    figure.legend(handles=handles, loc="lower center", ncols=3, frameon=False)
    return figure
