"""Finds a corpus's token store in the cache, or builds it there."""

import contextlib
import importlib.metadata
import os
import re
from collections.abc import Iterator
from typing import overload

import filelock
from etils import epath

from bert_jax.config.schema import DataConfig
from bert_jax.console import say
from bert_jax.errors import UserError
from bert_jax.files import PathLike, cache_path, download, is_local, local_cache, upload
from bert_jax.text.build import Build
from bert_jax.text.japanese import MeCab, load_tagger
from bert_jax.text.plan import choose_mecab
from bert_jax.text.shares import divide, hash_json, hash_shares, parse_shard
from bert_jax.text.sources import find_parts
from bert_jax.text.store import RECORD, Store, open_store
from bert_jax.text.tokenizer import load_vocabulary
from bert_jax.text.vocabulary import Vocabulary

RECIPE = 3  # raise it with any change that makes the same source and settings give another store


@overload
def prepare_store(data: DataConfig, cache_dir: PathLike | None = None, shard: None = None) -> Store: ...
@overload
def prepare_store(data: DataConfig, cache_dir: PathLike | None, shard: tuple[int, int]) -> dict[str, int]: ...
def prepare_store(
    data: DataConfig, cache_dir: PathLike | None = None, shard: tuple[int, int] | None = None
) -> Store | dict[str, int]:
    """The store for `data`, built only if the cache has none from the same bytes and settings.

    With `shard=(i, n)`, builds only every nth share of the source, waits for no one, and returns the number of
    `shares`, of those it `built`, and of those still `missing`. The next call without `shard` joins them.
    """
    if shard is not None:
        shard = parse_shard("/".join(map(str, shard)))
    build = find_build(data, cache_dir)
    if shard:
        with _failures_explained(build):
            return _build_shard(build, *shard)
    # Only a local file can be memory-mapped, so a store in a bucket is used through a copy.
    local = local_cache(cache_dir) / "stores" / build.store.name
    with _failures_explained(build):
        if not ((local / RECORD).exists() and build.is_whole()):
            _complete(build, local)
    return open_store(local)


def find_build(data: DataConfig, cache_dir: PathLike | None) -> Build:
    if not re.fullmatch(r"[a-z]{2,3}", data.language):
        raise UserError(f"data.language: {data.language!r} is not a language code. Use one such as en, de or ja.")
    shares = divide(find_parts(data))
    vocabulary = None if data.tokenizer == "train" else load_vocabulary(data.tokenizer)
    cache, local = cache_path(cache_dir), local_cache(cache_dir)
    key = hash_json([_settings(vocabulary, data), hash_shares(shares, local / "hashes")])[:24]
    return Build(data, vocabulary, shares, cache / "stores" / key, cache / "shares" / key, local / "shares" / key)


def _build_shard(build: Build, index: int, count: int) -> dict[str, int]:
    own = [number for number in build.missing() if number % count == index]
    with _unless_overtaken(build):
        build.encode(own)
    if build.is_whole():
        build.clear()
    return {"shares": len(build.shares), "built": len(own), "missing": len(build.missing())}


def _complete(build: Build, local: epath.Path) -> None:
    with _one_builder(local.parent) as draft:
        if not (local / RECORD).exists():  # another process may have built it meanwhile
            if not build.is_whole():
                with _unless_overtaken(build):
                    build.encode(build.missing())
                    build.join(draft)
            if not (draft / RECORD).exists():
                for file in build.store.iterdir():
                    download(file, draft / file.name)
            local.rmtree(missing_ok=True)
            os.rename(draft, local)
        if not build.is_whole():  # the record goes last: in a bucket, which cannot rename, it marks a store as whole
            for file in sorted(local.iterdir(), key=lambda file: file.name == RECORD):
                upload(file, build.store / file.name)
        build.clear()


@contextlib.contextmanager
def _unless_overtaken(build: Build) -> Iterator[None]:
    """Whoever finishes the store clears the shares, even from under another worker, which then has no need of them."""
    try:
        yield
    except Exception:
        if not build.is_whole():
            raise


@contextlib.contextmanager
def _failures_explained(build: Build) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        remedy = "Free some space there" if is_local(build.store) else "Check the bucket and this host's free space"
        raise UserError(
            f"The token store cannot be written in {build.store.parent}: {error.strerror or error}. "
            f"{remedy}, or name another folder with --cache_dir."
        ) from error


def _settings(vocabulary: Vocabulary | None, data: DataConfig) -> list[object]:
    tokenizer = vocabulary.fingerprint if vocabulary else [data.vocab_size, data.lowercase]
    libraries = [importlib.metadata.version(name) for name in ("sentencex", "tokenizers")]
    if mecab := vocabulary.mecab if vocabulary else choose_mecab(data):
        libraries += _describe_mecab(mecab)
    return [RECIPE, libraries, data.encoding, data.language, data.column, float(data.held_out), tokenizer]


def _describe_mecab(mecab: MeCab) -> list[str]:
    load_tagger(mecab.dictionary)  # says what to install, before any text is read
    return [f"{name} {importlib.metadata.version(name)}" for name in ("fugashi", mecab.dictionary)]


@contextlib.contextmanager
def _one_builder(stores: epath.Path) -> Iterator[epath.Path]:
    """An empty folder to build in. A cache has only one, so the next build clears whatever a killed one left."""
    draft = stores / ".draft"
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
