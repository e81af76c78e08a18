"""Spreads encoding over every core. It takes processes, because most of the work holds Python's lock."""

import collections
import signal
from collections.abc import Generator, Iterable
from concurrent.futures import Future

import loky  # unlike multiprocessing, it neither forks a process that runs JAX nor runs the user's script again

from bert_jax.text.encoding import Encoder
from bert_jax.text.tokenizer import Vocabulary

Texts = list[tuple[str, str]]  # documents, each after the name of its split
Encoded = list[tuple[str, list[bytes]]]

BATCHES_FOR_A_WORKER = 8  # fewer are done before a process has started

_worker_encoder: Encoder


def encode_batches(
    batches: Iterable[Texts], count: int, vocabulary: Vocabulary, language: str
) -> Generator[Encoded, None, None]:
    """In order, with only a few of the `count` batches in memory at once."""
    workers = min(loky.cpu_count(), count // BATCHES_FOR_A_WORKER)
    if workers < 2:
        encoder = Encoder(vocabulary, language)
        yield from (_encode(encoder, batch) for batch in batches)
        return
    pending: collections.deque[Future[Encoded]] = collections.deque()
    # With a timeout, workers leave by themselves if this process is killed.
    options = {"timeout": 60, "env": {"TOKENIZERS_PARALLELISM": "false"}}
    with loky.ProcessPoolExecutor(workers, initializer=_start, initargs=(vocabulary, language), **options) as pool:
        for batch in batches:
            pending.append(pool.submit(_encode_in_worker, batch))
            if len(pending) > 2 * workers:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)


def _encode(encoder: Encoder, batch: Texts) -> Encoded:
    return list(zip((split for split, _ in batch), encoder.encode([text for _, text in batch]), strict=True))


def _start(vocabulary: Vocabulary, language: str) -> None:
    global _worker_encoder
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to answer
    _worker_encoder = Encoder(vocabulary, language)


def _encode_in_worker(batch: Texts) -> Encoded:
    return _encode(_worker_encoder, batch)
