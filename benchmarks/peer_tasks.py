"""Fine-tuning and prediction as Transformers' own examples do them, with dynamic padding. finetune.py runs this.

Only the examples and the metrics are bert_jax's. Tokenizing, labels, heads, training and decoding are not.
"""

import time

import numpy as np
import torch
import transformers

from bert_jax.tasks import metrics
from bert_jax.tasks.data.examples import Entity

AUTO = {"classify": "SequenceClassification", "regress": "SequenceClassification", "tag": "TokenClassification"}
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


class Peer:
    def __init__(self, name, kind, labels, length):
        self.kind, self.length, self.tokenizer = kind, length, transformers.AutoTokenizer.from_pretrained(name)
        self.labels = ["O", *(f"{place}-{x}" for x in labels for place in "BI")] if kind == "tag" else list(labels)
        auto = getattr(transformers, f"AutoModelFor{AUTO.get(kind, 'QuestionAnswering')}")
        self.model = auto.from_pretrained(name, num_labels={"regress": 1, "qa": 2}.get(kind, len(self.labels))).to(
            DEVICE
        )

    def encode(self, examples):
        options = {"max_length": self.length, "truncation": True}
        if self.kind == "tag":
            return self.tokenizer(
                [[x.text[a:b] for a, b in x.words] for x in examples], is_split_into_words=True, **options
            )
        if self.kind == "qa":
            options |= {"truncation": "only_second", "stride": self.length // 2, "return_overflowing_tokens": True}
            return self.tokenizer([x.question[:300] for x in examples], [x.context for x in examples], **options)
        pairs = [x.pair for x in examples] if examples[0].pair else None
        return self.tokenizer([x.text for x in examples], pairs, **options)

    def targets(self, examples, encoded):
        if self.kind != "qa" and self.kind != "tag":
            return [self.labels.index(x.label) if self.labels else x.label for x in examples]
        if self.kind == "tag":
            return [self._tags(x, row.word_ids) for x, row in zip(examples, encoded.encodings, strict=True)]
        edges = []
        for number, row in zip(encoded["overflow_to_sample_mapping"], encoded.encodings, strict=True):
            start, text = examples[number].answers[0]
            found = row.char_to_token(start, 1), row.char_to_token(start + len(text) - 1, 1)
            edges.append((0, 0) if None in found else found)
        return edges

    def _tags(self, sentence, word_ids):
        tags = [
            next((f"{'B' if a == x.start else 'I'}-{x.type}" for x in sentence.entities if x.start <= a < x.end), "O")
            for a, _ in sentence.words
        ]
        return [-100 if w in (None, word_ids[at - 1]) else self.labels.index(tags[w]) for at, w in enumerate(word_ids)]

    @torch.autocast(DEVICE, torch.bfloat16, enabled=DEVICE == "cuda")
    def forward(self, encoded, rows, **targets):
        batch = {name: [encoded[name][row] for row in rows] for name in self.tokenizer.model_input_names}
        return self.model(**self.tokenizer.pad(batch, return_tensors="pt").to(DEVICE), **targets)

    def train(self, examples, epochs, learning_rate, batch_size=32):
        """Returns the seconds spent in steps."""
        encoded = self.encode(examples)
        targets, weights = self.targets(examples, encoded), list(self.model.train().parameters())
        groups = [
            {"params": [w for w in weights if w.ndim == axes], "weight_decay": 0.01 * (axes - 1)} for axes in (1, 2)
        ]
        optimizer = torch.optim.AdamW(groups, learning_rate, eps=1e-6, fused=True)
        batches = [rows.tolist() for _ in range(epochs) for rows in torch.randperm(len(targets)).split(batch_size)]
        schedule = transformers.get_linear_schedule_with_warmup(optimizer, len(batches) // 10, len(batches))
        began = time.perf_counter()
        for rows in batches:
            own = [torch.tensor(targets[row], device=DEVICE) for row in rows]
            own = torch.nn.utils.rnn.pad_sequence(own, True, -100) if self.kind == "tag" else torch.stack(own)
            given = {"start_positions": own[:, 0], "end_positions": own[:, 1]} if self.kind == "qa" else {"labels": own}
            loss = self.forward(encoded, rows, **given).loss
            loss.backward()
            torch.nn.utils.clip_grad_norm_(weights, 1.0)
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()
        loss.item()
        return time.perf_counter() - began

    @torch.inference_mode()
    def logits(self, encoded, batch_size=32):
        self.model.eval()
        for rows in torch.arange(len(encoded["input_ids"])).split(batch_size):
            out = self.forward(encoded, rows.tolist())
            yield from (
                (torch.stack([out.start_logits, out.end_logits], -1) if self.kind == "qa" else out.logits)
                .float()
                .cpu()
                .numpy()
            )

    def scores(self, examples):
        encoded = self.encode(examples)
        logits = list(self.logits(encoded))
        if self.kind == "classify":
            guesses = [self.labels[row.argmax()] for row in logits]
            return metrics.classification_scores([x.label for x in examples], guesses, self.labels)[0]
        if self.kind == "regress":
            return metrics.regression_scores([x.label for x in examples], [float(row[0]) for row in logits])
        if self.kind == "tag":
            found = [self._entities(*parts) for parts in zip(examples, encoded.encodings, logits, strict=True)]
            return metrics.entity_scores([x.entities for x in examples], found)[0]
        best = [(-np.inf, "")] * len(examples)
        for number, row, scores in zip(encoded["overflow_to_sample_mapping"], encoded.encodings, logits, strict=True):
            inside = np.flatnonzero(np.array(row.sequence_ids) == 1)
            gaps = inside - inside[:, None]
            sums = np.where((gaps >= 0) & (gaps < 30), scores[inside, :1] + scores[inside, 1], -np.inf)
            first, last = inside[list(np.unravel_index(sums.argmax(), sums.shape))]
            best[number] = max(
                best[number], (sums.max(), examples[number].context[row.offsets[first][0] : row.offsets[last][1]])
            )
        return metrics.answer_scores(examples, [text for _, text in best])

    def _entities(self, sentence, row, logits):
        tokens = map(row.word_to_tokens, range(len(sentence.words)))
        tags = [self.labels[logits[span[0]].argmax()] if span else "O" for span in tokens]
        return [
            Entity(sentence.words[a][0], sentence.words[b - 1][1], x) for a, b, x in metrics.entities_from_tags(tags)
        ]
