"""Parquet files with named columns."""

import pathlib

import numpy as np
import pyarrow
import pyarrow.parquet

from dan_jax.data import limits
from dan_jax.data.formats import arrays
from dan_jax.data.formats.rows import Rows, named_layout
from dan_jax.data.sequence import Boxes, Sequence
from dan_jax.errors import InputError


def read(path: pathlib.Path, class_names: tuple[str, ...] = (), ids: bool = True) -> Rows:
    try:
        with path.open("rb") as source, pyarrow.parquet.ParquetFile(source) as file:
            if file.metadata.num_rows > limits.MAX_ROWS:
                raise InputError(f"{path}: has more than {limits.MAX_ROWS:,} rows, the limit; split it")
            header = file.schema_arrow.names
            layout = named_layout(header, str(path))
            table = file.read([header[place] for name, place in layout.items() if ids or name != "id"])
    except pyarrow.ArrowException as error:
        raise InputError(f"{path}: cannot be read as Parquet ({str(error).splitlines()[0]})") from None
    return arrays.read({name: table[name].to_numpy() for name in table.column_names}, str(path), class_names)


def write(path: pathlib.Path, tracks: Boxes, sequence: Sequence) -> None:
    columns = tracks.named_columns()
    if sequence.class_names:
        columns["class"] = np.array([*sequence.class_names, None], object)[tracks.classes]
    with path.open("wb") as file:
        pyarrow.parquet.write_table(pyarrow.table(columns), file)
