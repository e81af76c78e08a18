"""Masked language modelling on eight sentences. docs/tutorial.md explains each step."""

import json
from pathlib import Path

import fugashi
import numpy as np
from matplotlib.figure import Figure

import bert_jax

SENTENCES = [
    "彼は大学で数学を勉強した",
    "彼は大学で物理を勉強した",
    "彼は大学で歴史を勉強した",
    "彼女は大学で英語を勉強した",
    "私は大学で化学を勉強した",
    "先生は教室で宿題を集めた",
    "友達と図書館で本を読んだ",
    "明日の試験はとても難しい",
]
folder = Path("runs/tutorial")
folder.mkdir(parents=True, exist_ok=True)


def plot(name, x, y, xlabel, ylabel, kind="plot"):
    figure = Figure(figsize=(6, 3), layout="tight")
    getattr(figure.add_subplot(xlabel=xlabel, ylabel=ylabel), kind)(x, y)
    figure.savefig(folder / name, dpi=150)
    print(f"Saved {folder / name}")


# 1. The text: a blank line between documents, so that each sentence is learned alone.
(folder / "sentences.txt").write_text("\n\n".join(SENTENCES), encoding="utf-8")

# The vocabulary: five special tokens, and every word that MeCab finds.
words = sorted(set(fugashi.Tagger("-Owakati").parse("".join(SENTENCES)).split()))
(folder / "vocab.txt").write_text("\n".join(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *words]), encoding="utf-8")
cutter = {"word_tokenizer_type": "mecab", "mecab_kwargs": {"mecab_dic": "unidic_lite"}}
(folder / "tokenizer_config.json").write_text(json.dumps(cutter))
print(f"{len(words)} words:", *words)

# The toy preset: width 64, 2 layers, 4 heads, feed-forward 128, 20% masking, 300 epochs.
data = {"data.source": folder / "sentences.txt", "data.tokenizer": folder, "data.language": "ja", "data.length": 12}
config = bert_jax.load_config(
    "toy", data | {"objective.sentence": "none", "train.batch_size": 4, "train.log_every": 10}
)

# 2. One row, as the model sees it.
row = next(row for row in bert_jax.preview(config, rows=8)["rows"] if "[MASK]" in row["input"])
print("Text: ", *row["original"])
print("Input:", *row["input"])

# 3. Training.
bert_jax.pretrain(config, folder / "run")
log = [json.loads(line) for line in (folder / "run/metrics.jsonl").read_text().splitlines()]
plot("loss.png", [line["epochs"] for line in log], [line["train/loss"] for line in log], "epoch", "loss")

# 4. Filling a mask.
model = bert_jax.load_model(folder / "run")
guesses = bert_jax.fill_mask(model, "彼は大学で[MASK]を勉強した")["masks"][0]
print("彼は大学で[MASK]を勉強した")
for guess in guesses:
    print(f"  {guess['probability']:.3f}  {guess['token']}")

# 5. Accuracy by position: hide each word of each sentence in turn.
cases = [
    (position, word, sentence[:start] + "[MASK]" + sentence[end:])
    for sentence, tokens in zip(SENTENCES, model.token_vectors(SENTENCES), strict=True)
    for position, (word, (start, end)) in enumerate(zip(tokens.tokens, tokens.spans, strict=True))
]
positions, answers, texts = zip(*cases, strict=True)
best = [mask[0]["token"] for mask in bert_jax.fill_mask(model, texts, top_k=1)["masks"]]
accuracy = np.bincount(positions, np.array(best) == answers) / np.bincount(positions)
print("Accuracy by position:", accuracy.round(2))
plot("accuracy.png", 1 + np.arange(len(accuracy)), accuracy, "position of the hidden word", "accuracy", "bar")

# 6. A published model gives one word different vectors in different contexts.
contexts = ["He paid the money into the bank.", "She asked the bank for a loan.", "Reeds grow along the river bank."]
published = bert_jax.load_model("google-bert/bert-base-uncased")
banks = np.array([text.vectors[text.tokens.index("bank")] for text in published.token_vectors(contexts)])
banks /= np.linalg.norm(banks, axis=1, keepdims=True)
similarities = banks[1:] @ banks[0]
print(f"'bank' in: {contexts[0]}")
for context, similarity in zip(contexts[1:], similarities, strict=True):
    print(f"  {similarity:.2f} like 'bank' in: {context}")
