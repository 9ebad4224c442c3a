"""The first stage: what a chunk or a measured state must satisfy before it may move a robot.

It needs only the profile, so a service can run it while ticks go on.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike

from freespeed.motion.chunk import Chunk
from freespeed.motion.gauge import Gauge
from freespeed.motion.inconsistency import chunk_inconsistency
from freespeed.motion.mending import clip_to_range, leave_out_glitches
from freespeed.motion.refusal import Reason, RefusalError
from freespeed.motion.space import Array, Row, Space

MAX_VALUE = 1e9
MAX_OVERSIZE = 5.0
"""A step this many times both max_step and top_step is in the wrong unit."""
_BLOCK_ROWS = 64

GiveWay = Callable[[], object]
"""Called between the blocks of a long chunk, so that other threads get their turn."""


def check_chunk(
    space: Space,
    actions: ArrayLike,
    horizon: int,
    width: int | None = None,
    give_way: GiveWay | None = None,
) -> Chunk:
    """The chunk in `actions`, or a RefusalError that says what is wrong with them."""
    rows = check_rows(
        space, actions if width is None else _unflatten(actions, width), space.max_rows
    )
    steps = check_steps(space, rows, give_way)
    if not space.has_offsets:
        check_bounds(space, rows)
    horizon, mended = min(horizon, len(rows)), Counter[str]()
    if space.range:
        mended["range"] = int((clip_to_range(space, rows, steps) < horizon).sum())
    if space.targets:
        mended["glitch"] = int((leave_out_glitches(space, rows, steps) < horizon).sum())
    chunk = Chunk(rows, horizon, chunk_inconsistency(space, steps[:horizon]), mended=+mended)
    if space.has_offsets and space.bounded:
        chunk.extremes = np.array([rows.min(0), rows.max(0)])
    return chunk


def _unflatten(numbers: ArrayLike, width: int) -> ArrayLike:
    """A flat list of numbers as rows of that width."""
    flat = np.asarray(numbers)
    count = flat.size
    if count and (not width or count % width):
        problem = f"do not fill rows of width {width}" if width else "came without a width"
        raise RefusalError(Reason.WRONG_SHAPE, f"the chunk's {count} numbers {problem}")
    return flat.reshape(-1, width) if count else flat


def check_rows(space: Space, actions: ArrayLike, max_rows: int) -> Array:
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
    if not np.abs(rows).max() <= MAX_VALUE:
        row, column = np.argwhere(~(np.abs(rows) <= MAX_VALUE))[0]
        value = rows[row, column]
        name = "NaN" if np.isnan(value) else "infinity" if np.isinf(value) else f"{value:g}"
        raise RefusalError(
            Reason.NOT_FINITE,
            f"row {row}, column {column} holds {name}; a value must be within ±{MAX_VALUE:g}",
        )
    return rows


def check_steps(space: Space, rows: Array, give_way: GiveWay | None = None) -> Array:
    """The step of each row. Refuses rows that spell no rotation, leap or have a wrong unit."""
    blocks = []
    for first in range(0, len(rows), _BLOCK_ROWS):
        if first and give_way:
            give_way()
        block = rows[first : first + _BLOCK_ROWS]
        _check_rotations(space, block, first)
        blocks.append(space.steps(block, rows[first - 1].tolist() if first else None))
    steps = np.concatenate(blocks)
    if space.targets and (jumps := space.max_jump.sizes(steps)).max() > 1:
        row = int(jumps.argmax())
        group, distance, bound = space.max_jump.worst(steps[row].tolist())
        raise RefusalError(
            Reason.JUMP,
            f"row {row}: {group} jumps by {distance:.4g}, more than max_jump ({bound:g})",
        )
    if space.max_step.sizes(steps).max() > MAX_OVERSIZE:
        for gauge, sizes in oversizes(space, steps):
            if sizes.max() > MAX_OVERSIZE:
                row = int(sizes.argmax())
                group, distance, bound = gauge.worst(steps[row].tolist())
                raise RefusalError(
                    Reason.JUMP,
                    f"row {row}: {group} steps by {distance:.4g}, more than {MAX_OVERSIZE:g} times "
                    f"max_step ({bound:g}) and top_step: that is taken for a wrong unit",
                )
    if space.accelerations and (sizes := space.max_acceleration.sizes(rows)).max() > MAX_OVERSIZE:
        group, size, bound = space.max_acceleration.worst(rows[row := int(sizes.argmax())].tolist())
        raise RefusalError(
            Reason.OUT_OF_BOUNDS,
            f"row {row}: {group} is {size:.4g}, more than {MAX_OVERSIZE:g} times "
            f"max_acceleration ({bound:g}): that is taken for a wrong unit",
        )
    return steps


def oversizes(space: Space, steps: Array) -> Iterator[tuple[Gauge, Array]]:
    """For each group, its max_step, and each step's size on the larger of that and top_step."""
    for group in space.profile.groups:
        if group.moves:
            gauge = Gauge([(group, group.max_step or group.top_step)])
            yield (
                gauge,
                np.minimum(gauge.sizes(steps), Gauge([(group, group.top_step)]).sizes(steps)),
            )


def _check_rotations(space: Space, rows: Array, first: int = 0) -> None:
    for turn in space.wide_turns:
        for index, values in enumerate(rows.tolist(), first):
            try:
                turn.decode(values)
            except ValueError:
                raise RefusalError(
                    Reason.OUT_OF_BOUNDS, f"row {index}: {turn.group.name} is not a rotation"
                ) from None


def is_jump(space: Space, target: Sequence[float], anchor: Sequence[float]) -> bool:
    """Whether `target` is further than max_jump from `anchor`."""
    return space.max_jump.size(space.gap(anchor, target)) > 1


def check_start(space: Space, first: Row, last: Row, state: Row | None) -> None:
    """Refuse targets that begin far from both the `last` command and the measured `state`."""
    if space.targets and all(is_jump(space, first, near) for near in (last, state) if near):
        group, distance, bound = space.max_jump.worst(space.gap(last, first))
        raise RefusalError(
            Reason.JUMP,
            f"the chunk starts with a jump: {group} is {distance:.4g} from where the robot is, "
            f"more than max_jump ({bound:g})",
        )


def check_origin(space: Space, chunk: Chunk, origin: Row) -> None:
    """Refuse offsets that leave the bounds if they count from `origin`."""
    if chunk.extremes is not None:
        offsets = [c for g in space.profile.groups if g.mode == "offset" for c in g.columns]
        start = np.zeros(space.width)
        start[offsets] = np.take(origin, offsets)
        lowest, highest = start + chunk.extremes
        if (lowest < space.low).any() or (highest > space.high).any():
            check_bounds(space, start + chunk.rows)


def check_bounds(space: Space, rows: Array) -> None:
    """Refuse absolute values outside the profile's bounds."""
    if space.bounded and (outside := (rows < space.low) | (rows > space.high)).any():
        row, column = np.argwhere(outside)[0]
        raise RefusalError(
            Reason.OUT_OF_BOUNDS,
            f"row {row}, column {column} holds {rows[row, column]:g}, outside the bounds "
            f"{space.low[column]:g} to {space.high[column]:g}",
        )


def check_state(space: Space, state: ArrayLike, columns: Sequence[int] | None = None) -> Row:
    """A measured state: one row, of which only those `columns` count, or else the targets'."""
    columns = space.targets if columns is None else columns
    # One comes with every tick, so the usual kind is spared the calls to numpy.
    if isinstance(state, list) and len(state) == space.width and not space.wide_turns:
        row: Row = space.neutral.copy()
        for column in columns:
            value = row[column] = state[column]
            if not (type(value) is float and -MAX_VALUE <= value <= MAX_VALUE):
                break
        else:
            return row
    try:
        values = np.asarray(state).reshape(1, -1)
        if values.size == space.width:
            values = np.where(space.mask(columns), values, space.neutral)
        rows = check_rows(space, values, 1)
        _check_rotations(space, rows)
    except (TypeError, ValueError) as error:
        problem = str(error).replace("the chunk", "it").replace("row 0, ", "")
        raise RefusalError(Reason.BAD_STATE, f"bad measured state: {problem}") from None
    checked: Row = rows[0].tolist()
    return checked
