"""Builds a store in two stages: any worker encodes a share into a file of its own, and then the files are joined."""

import contextlib
import functools
import itertools
import math
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass

from etils import epath

from bert_jax.config.schema import DataConfig
from bert_jax.console import progress
from bert_jax.files import writing_whole
from bert_jax.text import reading
from bert_jax.text.chunks import END, encode_chunk, read_chunks
from bert_jax.text.encoding import Encoder
from bert_jax.text.plan import PLAN, choose_sample, load_plan, save_plan
from bert_jax.text.shares import Share, size_of
from bert_jax.text.store import RECORD, write_store
from bert_jax.text.vocabulary import Vocabulary
from bert_jax.text.workers import map_batches


@dataclass(frozen=True)
class Build:
    data: DataConfig
    published: Vocabulary | None
    shares: list[Share]
    store: epath.Path  # where the whole store belongs, on a disk or in a bucket
    folder: epath.Path  # beside it: the plan, and a file for each finished share
    scratch: epath.Path  # on a disk

    def is_whole(self) -> bool:
        return (self.store / RECORD).exists()

    def missing(self) -> list[int]:
        """The shares that are still to be built."""
        if self.is_whole():
            return []
        names = {path.name for path in self.folder.iterdir()} if self.folder.exists() else set()
        return [number for number in range(len(self.shares)) if str(number) not in names or PLAN not in names]

    def encode(self, numbers: list[int]) -> None:
        """Builds those shares, after the plan if no worker has saved it yet."""
        if not numbers:
            return
        wanted = {number: self.shares[number] for number in numbers}
        batches: Iterable[reading.Batch] = reading.read_shares(wanted, "Tokenizing")
        count = sum(map(size_of, wanted.values())) // reading.BATCH_CHARACTERS
        self.scratch.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=self.scratch) as file:
            if not (self.folder / PLAN).exists():
                sampled, characters = choose_sample(self.shares)
                sample = reading.Spool(file, reading.read_shares(sampled, "Reading", characters))
                save_plan(self.folder, sample, self.data)
                if characters == math.inf:
                    batches = (batch for batch in sample.read("Tokenizing") if batch.share in wanted)
                    count = sum(number in wanted for number in sample.shares)
            self._write_shares(batches, count)

    def _write_shares(self, batches: Iterable[reading.Batch], count: int) -> None:
        vocabulary, held_out = load_plan(self.folder, self.published)
        work = functools.partial(encode_chunk, Encoder(vocabulary, self.data.language), held_out)
        with contextlib.closing(map_batches(work, batches, count)) as encoded:
            for number, chunks in itertools.groupby(encoded, key=lambda pair: pair[0]):
                if self.is_whole():  # another worker did not wait for this one
                    return
                with writing_whole(self.folder / str(number), self.scratch) as file:
                    file.writelines(chunk for _, chunk in chunks)
                    file.write(END)

    def join(self, target: epath.Path) -> None:
        """Fills an empty local folder from the shares, which must all be built."""
        vocabulary, _ = load_plan(self.folder, self.published)
        synthetic = any(part.synthetic for share in self.shares for part in share)
        with progress("Joining", iterable=range(len(self.shares)), unit=" shares") as numbers:
            chunks = (chunk for number in numbers for chunk in read_chunks(self.folder / str(number)))
            write_store(target, chunks, vocabulary, synthetic)

    def clear(self) -> None:
        """For when the store is whole. Other workers may be clearing too, or still writing."""
        for folder in (self.folder, self.scratch):
            with contextlib.suppress(OSError):
                folder.rmtree()
