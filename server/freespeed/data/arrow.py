"""From the tables of pyarrow, which CSV and Parquet both become, to arrays."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from freespeed.data.roles import role_of
from freespeed.data.store import DataError, as_columns, episode_numbers
from freespeed.motion.space import Array

LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)


def is_number(kind: pa.DataType) -> bool:
    """Whether a column of that type holds plain numbers."""
    return bool(pa.types.is_floating(kind) or pa.types.is_integer(kind))


def as_array(key: str, column: pa.ChunkedArray) -> Array:
    """Vectors, numbers, the labels of episodes, or dates as seconds. What is missing is NaN."""
    if isinstance(column.type, LISTS):
        lengths = pc.list_value_length(column).to_numpy()
        if column.null_count or (lengths != lengths[:1]).any():
            raise DataError(f"the rows of {key} are not all of one length")
        return as_array(key, pc.list_flatten(column)).reshape(len(column), lengths.max(initial=0))
    if is_number(column.type):
        return as_columns(column.to_numpy())
    if role_of(key) == "episode":
        return episode_numbers(column.to_pylist())
    if not pa.types.is_temporal(column.type):
        column = pc.replace_substring_regex(column, r"(Z|[-+]\d\d:\d\d)$", "").cast("timestamp[ns]")
    moments = column.to_numpy()
    return as_columns((moments - moments[:1]) / np.timedelta64(1, "s"))


def moving(table: pa.Table, holds: list[str] | list[int]) -> pa.Table:
    """`table`, less the rows that one of those columns marks as a hold."""
    for key in holds:
        table = table.filter(pa.array([not hold for hold in table[key].to_pylist()], "bool"))
    return table
