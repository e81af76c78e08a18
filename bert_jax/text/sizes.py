"""Limits on a task's or a probe's file. Unlike a corpus, its examples are all held in memory."""

import io

from etils import epath

from bert_jax.errors import UserError
from bert_jax.text import streams
from bert_jax.text.parquet import open_parquet

MAX_BYTES = 4_000_000_000  # unpacked; ten times MNLI, the largest of GLUE's files
MAX_ROWS = 50_000_000  # or lines


def check_size(name: object, size: int = 0, rows: int = 0) -> None:
    if size > MAX_BYTES or rows > MAX_ROWS:
        limit = f"{MAX_BYTES:,} bytes, unpacked" if size > MAX_BYTES else f"{MAX_ROWS:,} rows or lines"
        raise UserError(f"{name} is over the limit of {limit}, since it is held in memory. Use a sample of its rows.")


def check_file_size(path: epath.Path) -> None:
    """Parses nothing, and stops at the limit, so that a refusal is quick."""
    with streams.open_bytes(path, decompress=False) as file:
        check_size(path, file.seek(0, io.SEEK_END))
    size = lines = 0
    for block in streams.read_blocks(path):
        size, lines = size + len(block), lines + block.count(b"\n")
        check_size(path, size, lines)
    if streams.format_suffix(path) == ".parquet":
        with open_parquet(path) as table:
            groups = map(table.metadata.row_group, range(table.num_row_groups))
            check_size(path, sum(group.total_byte_size for group in groups), table.metadata.num_rows)
