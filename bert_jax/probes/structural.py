"""The structural probe: can a linear map of a layer recover parse trees? Shapes: W words, L layers, D width, R rank."""

import itertools
import re
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from etils import epath

from bert_jax.errors import Stopped, UserError
from bert_jax.pretrained.model import Model
from bert_jax.probes import trees
from bert_jax.probes.base import Probe, left_out
from bert_jax.probes.conllu import SUFFIXES, Sentence, read_conllu
from bert_jax.probes.folders import bare_name, data_files
from bert_jax.probes.geometry import fit_maps, squared_distances
from bert_jax.probes.word_vectors import frame_words, word_vectors
from bert_jax.training.hosts import once

MOST_WORDS = 256  # in a sentence. The longest sets the length of every row, and a row costs its square
HELD_SHARE = 0.1  # of the training sentences, for each part that has no file
MOST_EPOCHS = 10_000
DRAWN_WORDS = 12  # about so many in the tree that is shown
PARTS = {"train": "train", "dev": "dev", "valid": "dev", "validation": "dev", "val": "dev", "test": "test"}


@dataclass(eq=False)
class Structural(Probe):
    name = "structural"
    metric = "uuas"
    origin = "https://github.com/UniversalDependencies/UD_English-EWT"
    folder_names = "ud|udenglishewt|structural"

    layers: Sequence[int] = ()  # all by default
    rank: int = 64
    epochs: int = 5
    eval_limit: int = 0  # sentences that choose the layer, and sentences reported; by default, `limit`

    def read(self) -> Any:
        self.require_counts(rank=1, epochs=1, eval_limit=0)
        if self.epochs > MOST_EPOCHS:
            raise UserError(f"--epochs must be at most {MOST_EPOCHS:,}, not {self.epochs:,}.")
        parts = self._complete(self._read_parts())
        limits = {"train": self.limit, "dev": self.eval_limit or self.limit, "test": self.eval_limit or self.limit}
        self.parts = {part: self.sample(parts[part], limit) for part, limit in limits.items()}
        return [self.parts, sorted(set(self.layers)), self.rank, self.epochs, self.seed]

    def _read_parts(self) -> dict[str, list[Sentence]]:
        paths = data_files(self.data, SUFFIXES, deep=True)
        paths = [path for path in paths if len(path.parts) == len(paths[0].parts)]  # not a treebank's own sources
        if len(folders := sorted({str(path.parent) for path in paths})) > 1:
            raise UserError(f"--data: {self.data} holds several treebanks. Name one, such as {folders[0]}.")
        parts: dict[str, list[Sentence]] = {"train": [], "dev": [], "test": []}
        for path in paths:
            named = [PARTS[word] for word in re.findall("[a-z]+", bare_name(path).lower()) if word in PARTS]
            parts[named[-1] if named else "train"] += read_conllu(path, self.encoding)
        kept = {part: [each for each in own if len(each.words) <= MOST_WORDS] for part, own in parts.items()}
        too_long = sum(len(parts[part]) - len(kept[part]) for part in parts)
        self.notes += left_out("Sentences", {f"they have over {MOST_WORDS} words": too_long})
        return kept

    def _complete(self, parts: dict[str, list[Sentence]]) -> dict[str, list[Sentence]]:
        """A part with no file is taken from the training sentences. A repeated sentence goes to one side."""
        if not parts["train"]:
            parts = {"train": parts["dev"] + parts["test"], "dev": [], "test": []}
        texts = list(dict.fromkeys(sentence.words for sentence in parts["train"]))
        count = max(1, round(HELD_SHARE * len(texts)))
        for part in [part for part in ("test", "dev") if not parts[part]]:
            held = set(self.sample(texts, count))
            texts = [words for words in texts if words not in held]
            parts[part] = [sentence for sentence in parts["train"] if sentence.words in held]
            parts["train"] = [sentence for sentence in parts["train"] if sentence.words not in held]
            self.notes.append(f"Sentences held out of training as the {part} part: {len(parts[part]):,}.")
        if not all(parts.values()):
            raise UserError(f"--data: {self.data} has under 3 different sentences. Give a treebank with hundreds.")
        return parts

    def score(self, model: Model, folder: epath.Path | None) -> dict[str, Any]:
        layers = tuple(sorted(set(model.check_layers(self.layers or range(model.depth + 1)))))
        train, dev, test = parts = [_that_fit(model, own) for own in self.parts.values()]
        skipped = sum(map(len, self.parts.values())) - sum(map(len, parts))
        notes = left_out("Sentences", {f"they have over {model.longest_text:,} tokens": skipped})
        if not train or not all(any(map(trees.gold_edges, part)) for part in (dev, test)):
            return {"metrics": {}, "notes": [*notes, "The train, dev or test part has no sentence of several words."]}

        vectors_WxLxD = word_vectors(model, train + dev + test, layers)
        maps = self._fit(train, vectors_WxLxD, folder)
        ends = np.cumsum([len(sentence.words) for sentence in train + dev + test])
        _, *vectors = np.split(vectors_WxLxD, ends[len(train) - 1 : -1])
        dev_uuas_L = trees.uuas(dev, _distances(vectors[: len(dev)], maps))
        vectors, best = vectors[len(dev) :], int(dev_uuas_L.argmax())
        depths = [np.square(points).sum(-1) for points in _points(vectors, maps["depth"])]
        rows = _marks(test, list(_distances(vectors, maps)), depths)
        (chain,) = _marks(test, *zip(*map(trees.chain, test), strict=True))

        shown = min(range(len(test)), key=lambda at: abs(len(test[at].words) - DRAWN_WORDS))
        found = trees.spanning_edges(next(_distances([vectors[shown]], maps)), test[shown].is_punctuation)[best]
        gold = [list(edge) for edge in trees.gold_edges(test[shown])]
        result = {
            "metrics": rows[best],
            "layer": layers[best],
            "layers": [
                {"layer": layer, **row, "dev_uuas": dev_uuas}
                for layer, row, dev_uuas in zip(layers, rows, dev_uuas_L.tolist(), strict=True)
            ],
            "chain": chain,
            "tree": {"words": list(test[shown].words), "gold": gold, "recovered": found.tolist()},
            "sentences": dict(zip(self.parts, map(len, parts), strict=True)),
            "skipped": skipped,
            "notes": notes,
        }
        if folder:
            from bert_jax.probes.figures import write_figures  # matplotlib takes most of a second to import

            once(write_figures, result, folder)
        return result

    def _fit(self, train: list[Sentence], vectors_WxLxD: np.ndarray, folder: epath.Path | None) -> dict[str, Any]:
        lessons = train, vectors_WxLxD, self.rank, self.epochs, self.seed
        if folder:
            return fit_maps(*lessons, folder / "training")
        with tempfile.TemporaryDirectory() as scratch:
            try:
                return fit_maps(*lessons, epath.Path(scratch))
            except Stopped as stop:
                raise Stopped("Stopped. Only a probe with a --workdir can resume.", stop.signal_number) from None


def _that_fit(model: Model, sentences: list[Sentence]) -> list[Sentence]:
    sizes_N = frame_words(model.vocabulary, sentences)[0].sizes_N
    return list(itertools.compress(sentences, sizes_N <= model.longest_text))


def _points(vectors: Sequence[np.ndarray], map_LxDxR: np.ndarray) -> Iterator[np.ndarray]:
    return (own_WxLxD.swapaxes(0, 1).astype(np.float32) @ map_LxDxR for own_WxLxD in vectors)


def _distances(vectors: Sequence[np.ndarray], maps: dict[str, np.ndarray]) -> Iterator[np.ndarray]:
    return map(squared_distances, _points(vectors, maps["distance"]))


def _marks(
    sentences: list[Sentence], distances: Sequence[np.ndarray], depths: Sequence[np.ndarray]
) -> list[dict[str, float]]:
    """The scores of each layer."""
    scores = {
        "uuas": trees.uuas(sentences, distances),
        "distance_spearman": trees.correlation(sentences, distances),
        "depth_spearman": trees.correlation(sentences, depths),
        "root_accuracy": trees.root_accuracy(sentences, depths),
    }
    return [{name: float(x[at]) for name, x in scores.items() if x is not None} for at in range(len(depths[0]))]
