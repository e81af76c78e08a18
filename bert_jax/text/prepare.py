"""Finds a corpus's token store in the cache, or builds it there."""

import contextlib
import hashlib
import importlib.metadata
import json
import os
import re
from collections.abc import Iterator

import filelock
from etils import epath

from bert_jax.config.schema import DataConfig
from bert_jax.console import say
from bert_jax.errors import UserError
from bert_jax.files import PathLike, cache_path, is_local, to_path
from bert_jax.text.build import build_store, choose_mecab
from bert_jax.text.japanese import MeCab, load_tagger
from bert_jax.text.sources import Part, find_parts
from bert_jax.text.store import RECORD, Store, open_store
from bert_jax.text.tokenizer import load_vocabulary
from bert_jax.text.vocabulary import Vocabulary

RECIPE = 2  # raise it with any change that makes the same source and settings give another store


def prepare_store(data: DataConfig, cache_dir: PathLike | None = None) -> Store:
    """The store for `data`, built only if the cache has none from the same bytes and settings."""
    if not re.fullmatch(r"[a-z]{2,3}", data.language):
        raise UserError(f"data.language: {data.language!r} is not a language code. Use one such as en, de or ja.")
    parts = find_parts(data)
    vocabulary = None if data.tokenizer == "train" else load_vocabulary(data.tokenizer)
    cached = cache_path(cache_dir) / "stores" / _cache_key(parts, vocabulary, data)
    # Only a local file can be memory-mapped, so a store in a bucket is used through a copy.
    local = cached if is_local(cached) else _local_cache() / "stores" / cached.name
    if not (local / RECORD).exists():
        with _one_builder(local.parent) as draft:
            if not (local / RECORD).exists():  # another process may have built it meanwhile
                if (cached / RECORD).exists():
                    _copy_store(cached, draft)
                else:
                    build_store(draft, parts, vocabulary, data)
                local.rmtree(missing_ok=True)
                os.rename(draft, local)
    if not (cached / RECORD).exists():
        _copy_store(local, cached)
    return open_store(local)


def _cache_key(parts: list[Part], vocabulary: Vocabulary | None, data: DataConfig) -> str:
    tokenizer = vocabulary.fingerprint if vocabulary else [data.vocab_size, data.lowercase]
    libraries = [importlib.metadata.version(name) for name in ("sentencex", "tokenizers")]
    if mecab := vocabulary.mecab if vocabulary else choose_mecab(data):
        libraries += _describe_mecab(mecab)
    settings = [data.encoding, data.language, data.column, float(data.held_out)]
    key = json.dumps([RECIPE, libraries, settings, tokenizer, [part.digest for part in parts]])
    return hashlib.sha256(key.encode()).hexdigest()[:24]


def _describe_mecab(mecab: MeCab) -> list[str]:
    load_tagger(mecab.dictionary)  # says what to install, before any text is read
    return [f"{name} {importlib.metadata.version(name)}" for name in ("fugashi", mecab.dictionary)]


def _local_cache() -> epath.Path:
    return cache_path(None) if is_local(cache_path(None)) else to_path("~/.cache/bert_jax")


@contextlib.contextmanager
def _one_builder(stores: epath.Path) -> Iterator[epath.Path]:
    """An empty folder to build in. A cache has only one, so the next build clears whatever a killed one left."""
    draft = stores / ".draft"
    try:
        stores.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(stores / ".lock")
        try:
            lock.acquire(timeout=1)
        except filelock.Timeout:
            say(f"Waiting for another process, which is preparing text in {stores}.")
            lock.acquire()
        try:
            draft.rmtree(missing_ok=True)
            draft.mkdir()
            yield draft
        finally:
            draft.rmtree(missing_ok=True)
            lock.release()
    except OSError as error:
        raise UserError(
            f"The token store cannot be written in {stores}: {error.strerror or error}. "
            "Free some space there, or name another folder with --cache_dir."
        ) from error


def _copy_store(source: epath.Path, target: epath.Path) -> None:
    """The record goes last: in a bucket, which cannot rename, it alone marks a store as whole."""
    target.mkdir(parents=True, exist_ok=True)
    for name in sorted((file.name for file in source.iterdir()), key=lambda name: name == RECORD):
        with (source / name).open("rb") as original, (target / name).open("wb") as copy:
            while block := original.read(1 << 24):
                copy.write(block)
