"""What a chunk or a measured state must satisfy before it may move a robot."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from freespeed.motion.profile import MAX_ROWS
from freespeed.motion.refusal import Reason, RefusalError
from freespeed.motion.space import Array, Row, Space

MAX_VALUE = 1e9
# A step this many times max_step is in the wrong unit; slowing it down would creep on for minutes.
MAX_OVERSIZE = 100.0
_OVERSIZE = f"{MAX_OVERSIZE:g} times max_step"


def unflatten(numbers: ArrayLike, width: int) -> ArrayLike:
    """A flat list of numbers as rows of that width."""
    flat = np.asarray(numbers)
    count = flat.size
    if count and (not width or count % width):
        problem = f"do not fill rows of width {width}" if width else "came without a width"
        raise RefusalError(Reason.WRONG_SHAPE, f"the chunk's {count} numbers {problem}")
    return flat.reshape(-1, width) if count else flat


def check_chunk(space: Space, actions: ArrayLike, max_rows: int = MAX_ROWS) -> Array:
    """A copy of `actions` as finite rows of the profile's width, less a batch axis of 1."""
    try:
        rows = np.asarray(actions).astype(np.float64, casting="same_kind")
    except (TypeError, ValueError):
        raise RefusalError(
            Reason.WRONG_SHAPE, "a chunk must be rows of real numbers, all of one length"
        ) from None
    if rows.size == 0:
        raise RefusalError(Reason.EMPTY, "the chunk is empty")
    if rows.ndim == 1 or (rows.ndim == 3 and len(rows) == 1):
        rows = rows.reshape(-1, rows.shape[-1])
    if rows.ndim != 2 or rows.shape[1] != space.width:
        found = f"width {rows.shape[1]}" if rows.ndim == 2 else f"shape {rows.shape}"
        raise RefusalError(
            Reason.WRONG_SHAPE,
            f"the chunk has {found}, but profile {space.profile.name} has {space.width} columns",
        )
    if len(rows) > max_rows:
        raise RefusalError(
            Reason.TOO_LARGE, f"the chunk has {len(rows)} rows; the limit is {max_rows}"
        )
    if not np.maximum.reduce(np.abs(rows), None) <= MAX_VALUE:
        row, column = np.argwhere(~(np.abs(rows) <= MAX_VALUE))[0]
        value = rows[row, column]
        name = "NaN" if np.isnan(value) else "infinity" if np.isinf(value) else f"{value:g}"
        raise RefusalError(
            Reason.NOT_FINITE,
            f"row {row}, column {column} holds {name}; a value must be within ±{MAX_VALUE:g}",
        )
    for turn in space.wide_turns:
        for index, values in enumerate(rows.tolist()):
            try:
                turn.decode(values)
            except ValueError:
                raise RefusalError(
                    Reason.OUT_OF_BOUNDS, f"row {index}: {turn.group.name} is not a rotation"
                ) from None
    return rows


def check_steps(space: Space, steps: Array) -> None:
    """Refuse a chunk that leaps between its own rows."""
    jumps, sizes = space.leaps.sizes(steps)
    for gauge, found, allowed, limit in (
        (space.max_jump, jumps, 1.0, "max_jump"),
        (space.max_step, sizes, MAX_OVERSIZE, _OVERSIZE),
    ):
        if (largest := max(found)) > allowed:
            row = found.index(largest)
            group, distance, bound = gauge.worst(steps[row])
            raise RefusalError(
                Reason.JUMP,
                f"row {row}: {group} jumps by {distance:.4g}, more than {limit} ({bound:g})",
            )


def is_jump(space: Space, target: Sequence[float], anchor: Sequence[float]) -> bool:
    """Whether `target` is further than max_jump from `anchor`."""
    return space.max_jump.size(space.gap(anchor, target)) > 1


def check_start(space: Space, first: Sequence[float], anchor: Sequence[float]) -> None:
    """Refuse targets that begin too far from where the robot is."""
    if is_jump(space, first, anchor):
        group, distance, bound = space.max_jump.worst(np.array(space.gap(anchor, first)))
        raise RefusalError(
            Reason.JUMP,
            f"the chunk starts with a jump: {group} is {distance:.4g} from where the robot is, "
            f"more than max_jump ({bound:g})",
        )


def check_bounds(space: Space, rows: Array) -> None:
    """Refuse absolute values outside the profile's bounds."""
    if space.bounded and (outside := (rows < space.low) | (rows > space.high)).any():
        row, column = np.argwhere(outside)[0]
        raise RefusalError(
            Reason.OUT_OF_BOUNDS,
            f"row {row}, column {column} holds {rows[row, column]:g}, outside the bounds "
            f"{space.low[column]:g} to {space.high[column]:g}",
        )


def check_state(space: Space, state: ArrayLike) -> Row:
    """A measured state: one row, of which only the target columns count."""
    # One comes with every tick, so the usual kind is spared the calls to numpy.
    if isinstance(state, list) and len(state) == space.width and not space.wide_turns:
        row: Row = space.neutral.copy()
        for column in space.targets:
            value = row[column] = state[column]
            if not (type(value) is float and -MAX_VALUE <= value <= MAX_VALUE):
                break
        else:
            return row
    try:
        values = np.asarray(state).reshape(1, -1)
        if values.size == space.width:
            values = np.where(space.target_mask, values, space.neutral)
        checked: Row = check_chunk(space, values)[0].tolist()
    except (TypeError, ValueError) as error:
        problem = str(error).replace("the chunk", "it").replace("row 0, ", "")
        raise RefusalError(Reason.BAD_STATE, f"bad measured state: {problem}") from None
    return checked
