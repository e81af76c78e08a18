"""Opens Parquet files for the reader of tables. PyArrow is imported only when there is one."""

import contextlib
import json
import shutil
import tempfile
from collections.abc import Iterator
from typing import Any

from etils import epath

from bert_jax.errors import UserError
from bert_jax.text import streams


@contextlib.contextmanager
def open_parquet(path: epath.Path) -> Iterator[Any]:
    import pyarrow
    import pyarrow.parquet

    with contextlib.ExitStack() as stack:
        file = stack.enter_context(streams.open_bytes(path))
        if streams.is_compressed(path):  # Parquet is read out of order
            unpacked = stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(file, unpacked)
            file = unpacked
        try:
            yield pyarrow.parquet.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
        except (pyarrow.ArrowException, UnicodeError) as error:
            raise UserError(f"{path} is not a whole Parquet file ({error}). Fetch or make it again.") from error


def class_names(path: epath.Path) -> dict[str, list[str]]:
    """For each column of class numbers, or of lists of them, the names that Hugging Face's `datasets` stored."""
    with open_parquet(path) as table:
        stored = (table.schema_arrow.metadata or {}).get(b"huggingface", "{}")
    return {
        column: _names(feature) for column, feature in json.loads(stored).get("info", {}).get("features", {}).items()
    }


def _names(feature: Any) -> list[str]:
    if isinstance(feature, list):
        return _names(feature[0])
    return _names(feature["feature"]) if "feature" in feature else feature.get("names", [])
