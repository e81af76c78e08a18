"""Divides a corpus into shares, the units of work. They depend on the files alone, never on the number of workers."""

import contextlib
import hashlib
import json
import os
import random
import re
import time
from concurrent.futures import ThreadPoolExecutor

from etils import epath

from bert_jax.errors import UserError
from bert_jax.files import write_whole
from bert_jax.text import streams
from bert_jax.text.sources import Part

MOST_SHARES = 1024
LEAST_BYTES = 1 << 18  # smaller files are grouped
SETTLED_SECONDS = 3  # a file changed more recently could change again within one tick of its disk's clock

Share = list[Part]


def parse_shard(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"([0-9]{1,9})/([0-9]{1,9})", str(text))
    if not found or int(found[1]) >= int(found[2]):
        raise UserError(f"--shard={text} must be i/n, with i from 0 to n - 1: 0/2 and 1/2 share the work.")
    return int(found[1]), int(found[2])


def size_of(parts: list[Part]) -> int:
    return sum(part.size for part in parts)


def divide(parts: list[Part]) -> list[Share]:
    """Runs of whole files, in order."""
    least = max(LEAST_BYTES, size_of(parts) / MOST_SHARES)
    shares: list[Share] = []
    room = 0.0
    for part in parts:
        if room <= 0:
            shares.append([])
            room = least
        shares[-1].append(part)
        room -= part.size
    return shares


def hash_shares(shares: list[Share], notes: epath.Path) -> list[str]:
    """A hash of each share's content. `notes` remembers them, so that files are read again only once they change."""
    # In random order, so that workers that start together hash different shares and use each other's notes.
    order = random.SystemRandom().sample(range(len(shares)), len(shares))
    pool = ThreadPoolExecutor()
    try:
        return [digest for _, digest in sorted(pool.map(lambda at: (at, _hash_share(shares[at], notes)), order))]
    finally:
        pool.shutdown(cancel_futures=True)


def hash_json(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()


def _hash_share(share: Share, notes: epath.Path) -> str:
    labels, files = [part.label for part in share], [part.file for part in share if part.file]
    # Every write sets a file's ctime, and no program can set it back, as `cp -p` does with its mtime.
    stats = [os.stat(file) for file in files]
    states = [(stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for stat in stats]
    note = notes / hash_json([labels, list(map(str, files)), states])[:32]
    with contextlib.suppress(OSError):
        if len(digest := note.read_text()) == 64:
            return digest
    is_settled = all(time.time() - stat.st_ctime > SETTLED_SECONDS for stat in stats)
    digest = hash_json([labels, list(map(_hash_file, files))])
    if files and is_settled:
        with contextlib.suppress(OSError):  # a cache that cannot be written only costs time
            write_whole(note, digest)
    return digest


def _hash_file(path: epath.Path) -> str:
    with streams.open_bytes(path, decompress=False) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
