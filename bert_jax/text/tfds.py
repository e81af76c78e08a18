"""Rows of a TensorFlow Datasets data set, read without TensorFlow. The library is imported only when one is named."""

import contextlib
import importlib
import os
import struct
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from bert_jax.errors import UserError
from bert_jax.files import to_path
from bert_jax.text import streams
from bert_jax.text.tables import Column, Row


def open_dataset(source: str, setting: str = "data.source") -> tuple[Any, str]:
    """The prepared builder and the split of `tfds:NAME`, `tfds:NAME@SPLIT` or `tfds:FOLDER`."""
    name, _, split = source.removeprefix("tfds:").partition("@")
    library = _import_tfds()
    try:
        if (to_path(name) / "dataset_info.json").exists():
            builder = library.builder_from_directory(to_path(name))
        else:
            builder = library.builder(name, data_dir=os.environ.get("TFDS_DATA_DIR"), try_gcs=False)
        if not builder.is_prepared():
            config = library.download.DownloadConfig(try_download_gcs=False)
            builder.download_and_prepare(download_config=config, file_format="array_record")
        splits = list(builder.info.splits)
        split = split or (splits[0] if len(splits) == 1 else "train")
        builder.info.splits[split]
    except Exception as error:  # a builder runs its own code, which can fail in any way
        reason = str(error).strip().partition("\n")[0][:300]
        raise UserError(
            f"{setting}: {source} cannot be opened ({reason}). Check the name and the split; if they are right, "
            "prepare it with `tfds build --file_format=array_record`, and set TFDS_DATA_DIR to where it lies."
        ) from error
    return builder, split


def _import_tfds() -> Any:
    os.environ.setdefault("NO_GCE_CHECK", "true")
    library = importlib.import_module("tensorflow_datasets")
    # Without h5py, TFDS stops registering data sets before it reaches those of text.
    with contextlib.suppress(ImportError):
        importlib.import_module("tensorflow_datasets.text")
    library.core.utils.gcs_utils._is_gcs_disabled = True
    library.core.visibility.set_availables([library.core.visibility.DatasetType.TFDS_PUBLIC])
    return library


def class_names(builder: Any, column: Column) -> list[str]:
    """The names of a column of class numbers, or of lists of them."""
    name = column.find(builder.info.features.keys())
    return list(getattr(builder.info.features[name], "names", [])) if name else []


def read_rows(builder: Any, split: str, columns: Sequence[Column]) -> Iterator[Row]:
    features, place = builder.info.features, f"tfds:{builder.info.full_name}"
    names = [column.require(features.keys(), place) for column in columns]
    file_format = builder.info.file_format.value if builder.info.file_format else "tfrecord"
    if file_format == "array_record":
        examples = builder.as_data_source(split=split)
    elif file_format == "tfrecord":
        examples = map(features.deserialize_example_np, _tfrecord_payloads(builder, split))
    else:  # TFDS loses examples when it writes Parquet, and ignores slices when it reads it
        raise UserError(f"{place} is stored as {file_format}. Build it with --file_format=array_record.")
    for number, example in enumerate(examples, 1):
        yield number, [_to_python(example.get(name)) for name in names]


def _to_python(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _to_python(inner) for key, inner in value.items()}
    return np.asarray(value).astype(object).tolist() if isinstance(value, np.generic | np.ndarray) else value


def _tfrecord_payloads(builder: Any, split: str) -> Iterator[bytes]:
    """A record is its length, a checksum, the payload and another checksum."""
    for shard in builder.info.splits[split].file_instructions:
        with streams.open_bytes(to_path(shard.filename)) as file:
            for index in range(shard.skip + (shard.take if shard.take >= 0 else shard.examples_in_shard - shard.skip)):
                (length,) = struct.unpack("<Q4x", _read_exactly(file, 12))
                payload = _read_exactly(file, length + 4)[:-4]
                if index >= shard.skip:
                    yield payload


def _read_exactly(file: Any, size: int) -> bytes:
    if size > 1 << 31 or len(content := file.read(size)) < size:
        raise EOFError("a record runs past the end")
    return content
