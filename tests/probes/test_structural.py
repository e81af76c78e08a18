import lzma
import warnings

import numpy as np
import pytest
from scipy import stats
from scipy.sparse import csgraph

from bert_jax.cli.probe import _structural
from bert_jax.errors import UserError
from bert_jax.probes import figures, structural, trees
from bert_jax.probes.conllu import Sentence
from bert_jax.probes.run import load_probe, probe
from bert_jax.probes.word_vectors import word_vectors


def random_sentence(random, size):
    order, heads = random.permutation(size).tolist(), [-1] * size
    for at in range(1, size):
        heads[order[at]] = order[random.integers(at)]
    words = tuple(f"w{number}" for number in random.integers(60, size=size))
    return Sentence(words, tuple(heads), tuple(at not in heads and random.random() < 0.3 for at in range(size)))


def conllu(sentences):
    def row(number, word, head, is_punctuation):
        return f"{number}\t{word}\t_\t{'PUNCT' if is_punctuation else 'X'}\t_\t_\t{head + 1}\tdep\t_\t_\n"

    return "".join(
        "".join(row(number, *word) for number, word in enumerate(zip(*each, strict=True), 1)) + "\n"
        for each in sentences
    )


def path_lengths(heads):
    graph = np.zeros((len(heads), len(heads)))
    for word, head in enumerate(heads):
        graph[word, head] = head >= 0
    return csgraph.shortest_path(graph, directed=False)


def test_scores_equal_scipys():
    random = np.random.default_rng(0)
    sentences = [random_sentence(random, size) for size in (1, 2, 4, 5, 5, 5, 9, 9, 17, 50, 51)]
    distances = [random.random((3, len(each.words), len(each.words))) for each in sentences]
    distances = [
        noise + noise.swapaxes(1, 2) + path_lengths(each.heads) / 3
        for noise, each in zip(distances, sentences, strict=True)
    ]
    depths = [random.integers(9, size=(3, len(each.words))) for each in sentences]  # with ties
    for layer in range(3):
        right, edges, roots, by_length = 0, 0, [], {}
        for (words, heads, is_punctuation), distance, depth in zip(sentences, distances, depths, strict=True):
            gold, root, kept = path_lengths(heads), heads.index(-1), np.flatnonzero(~np.array(is_punctuation))
            tree = csgraph.minimum_spanning_tree(distance[layer][np.ix_(kept, kept)]).toarray() > 0
            right, edges = right + (gold[np.ix_(kept, kept)][tree] == 1).sum(), edges + tree.sum()
            roots.append(min(kept, key=lambda word: depth[layer][word], default=0) == root)
            if 5 <= len(words) <= 50:
                rows = [stats.spearmanr(*pair).statistic for pair in zip(distance[layer], gold, strict=True)]
                both = np.mean(rows), stats.spearmanr(depth[layer], gold[root]).statistic
                by_length.setdefault(len(words), []).append(both)
        assert trees.uuas(sentences, distances)[layer] == pytest.approx(right / edges)
        assert trees.root_accuracy(sentences, depths)[layer] == pytest.approx(np.mean(roots))
        ours = [trees.correlation(sentences, guesses)[layer] for guesses in (distances, depths)]
        assert ours == pytest.approx(np.mean([np.mean(own, 0) for own in by_length.values()], 0))


def test_the_chain_joins_neighbours_across_punctuation():
    sentence = Sentence(("a", ",", "b", "c", "d"), (2, 0, -1, 4, 2), (False, True, False, False, False))
    assert trees.uuas([sentence], [trees.chain(sentence)[0]]) == pytest.approx(2 / 3)


def test_a_word_is_the_mean_of_its_pieces(model, read_alone):
    texts = [("the", "cats", "Ann Bob", "\u200b", "猫が"), ("dogs", "."), ("zebra",)]
    pieces = [[[1], [2, 3], [4, 5], [6], [6, 7]], [[1, 2], [3]], [[1]]]
    expected = []
    for words, places in zip(texts, pieces, strict=True):
        vectors = read_alone(model, model.encode([" ".join(words)])[0].ids, "vectors", (0, 2))
        expected += [vectors[own].mean(0) for own in places]
    ours = word_vectors(model, [Sentence(words, (), ()) for words in texts], (0, 2))
    scales = np.sqrt(np.square(expected).mean((0, 2)))[:, None]
    assert ours.dtype == np.float16 and ours == pytest.approx(np.array(expected) / scales, abs=3e-3)


@pytest.fixture
def treebank(tmp_path):
    random = np.random.default_rng(1)
    for part, count in {"train": 200, "dev": 30, "test": 30}.items():
        sentences = [random_sentence(random, random.integers(3, 10)) for _ in range(count)]
        (tmp_path / f"{part}_xx.conllu").write_text(conllu(sentences))
    return tmp_path


def test_a_planted_tree_is_recovered_and_the_layer_is_chosen_on_other_sentences(model, treebank, monkeypatch):
    random = np.random.default_rng(2)
    rotation = stats.ortho_group.rvs(32, random_state=random)

    def planted(_, sentences, layers):
        """A word sums one axis for each edge above it. Layer 0 is noise, as are layer 1 on test and layer 2 on dev."""
        vectors = []
        for number, (words, heads, _) in enumerate(sentences):
            own, lengths, root = random.standard_normal((len(words), 3, 32)), path_lengths(heads), heads.index(-1)
            is_below = (lengths[root] + lengths == lengths[root][:, None]) & (lengths[root] > 0)
            for layer in (1, 2) if number < 200 else (1,) if number < 230 else (2,):
                own[:, layer, :9] = np.pad(is_below, ((0, 0), (0, 9 - len(words))))
            vectors.append(own @ rotation)
        return np.concatenate(vectors).astype(np.float16)

    monkeypatch.setattr(structural, "word_vectors", planted)
    result = probe("structural", model, treebank, epochs=100)
    noise, on_dev, on_test = result["layers"]
    assert min(on_dev["dev_uuas"], on_test["uuas"], on_test["root_accuracy"]) > 0.95
    assert min(on_test["distance_spearman"], on_test["depth_spearman"]) > 0.9  # ties in gold keep it under 1
    assert max(noise["uuas"], on_dev["uuas"], result["chain"]["uuas"]) < 0.55
    assert (result["layer"], result["metrics"]["uuas"]) == (1, on_dev["uuas"])


def test_a_run_writes_figures_and_a_layer_scores_as_it_would_alone(model, treebank):
    with open(treebank / "test_xx.conllu", "a") as file:
        words = ("猫", "$x^$", "é", *["a"] * 9)
        file.write(
            conllu([Sentence(words, tuple(range(-1, 11)), (False,) * 12), Sentence(("a " * 9000,), (-1,), (False,))])
        )
    with pytest.raises(UserError, match="no layer 3"):
        probe("structural", model, treebank, treebank / "out", layers=[3])
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*missing from font")
        result = probe("structural", model, treebank, treebank / "out")
    assert figures.labels(result["tree"]["words"])[:3] == ["#1", "$x^$", "é"]
    for name in ("layers", "tree"):
        assert (treebank / f"out/{name}.png").read_bytes().startswith(b"\x89PNG")
        assert (treebank / f"out/{name}.pdf").read_bytes().startswith(b"%PDF")
    assert (result["sentences"], result["skipped"]) == ({"train": 200, "dev": 30, "test": 31}, 1)
    assert _structural(result)[4].split()[0] == f"{result['chain']['uuas']:.4f}"
    assert probe("structural", model, treebank, layers=[-1])["layers"] == [pytest.approx(result["layers"][2], abs=0.01)]


def test_one_file_is_split_without_leaks(tmp_path):
    random = np.random.default_rng(3)
    sentences = [random_sentence(random, 6) for _ in range(100)]
    (tmp_path / "a.conllu").write_text(conllu([*sentences, *sentences, random_sentence(random, 257)]))
    loaded = load_probe("structural", tmp_path / "a.conllu")
    train, dev, test = map(set, loaded.parts.values())
    assert (len(train), len(dev), len(test), len(train | dev | test)) == (80, 10, 10, 100)
    assert "over 256 words: 1" in loaded.notes[0]
    assert list(map(len, load_probe("structural", tmp_path, limit=50, eval_limit=5).parts.values())) == [50, 5, 5]


def test_multiword_tokens_empty_nodes_and_ways_of_saving(tmp_path):
    lines = ["# text = x", "1-2 can't _ _ _ _ _ _ _ _", "1 ca _ AUX _ _ 0 root _ _", "2 # _ SYM _ _ 1 dep _ _"]
    clean = "\n".join([*lines, "2.1 gone _ X _ _ _ _ 1:x _", "3 ! _ PUNCT _ _ 1 punct _ _", ""])
    tabs = clean.replace(" ", "\t")
    for part, text in {
        "train": clean * 2,
        "dev": f"\ufeff{tabs}\t\t\n{tabs}".replace("\n", "\r\n"),
        "test": f"{tabs}\n\n{tabs[:-1]}",
    }.items():
        (tmp_path / f"xx-ud-{part}.conllu.xz").write_bytes(lzma.compress(text.encode()))
    expected = [Sentence(("ca", "#", "!"), (-1, 0, 0), (False, False, True))] * 2
    assert list(load_probe("structural", tmp_path).parts.values()) == [expected] * 3


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("1:0 2:3 3:2", "line 1: this sentence is not a tree"),
        ("1:0 2:0", "not a tree"),
        ("1:2 2:1", "not a tree"),
        ("1:0 2:9", "not a tree"),
        ("1:0 2:_", "line 2: the head"),
        ("1:0 3:1", "line 2: word 2 should come here"),
        ("1:0", "under 3 different sentences"),
        ("", "under 3 different sentences"),
    ],
)
def test_broken_treebanks(tmp_path, rows, message):
    lines = ("{}\ta\t_\tX\t_\t_\t{}\tdep\t_\t_\n".format(*row.split(":")) for row in rows.split())
    (tmp_path / "a.conllu").write_text("".join(lines))
    with pytest.raises(UserError, match=message):
        load_probe("structural", tmp_path)
