"""Retiming in process, with no server and no clock."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from freespeed.engine.marks import Move
from freespeed.engine.player import Player
from freespeed.motion.checks import check_chunk, check_rows, check_steps
from freespeed.motion.chunk import Chunk
from freespeed.motion.profile_fields import MAX_ROWS
from freespeed.motion.profile_files import ProfileLike, built_in_profiles, load_profile
from freespeed.motion.rates import MAX_RATE, MIN_RATE, check_rate
from freespeed.motion.refusal import Reason, RefusalError
from freespeed.motion.rules import Rule, make_rule
from freespeed.motion.space import Array, Row, Space
from freespeed.motion.splice import own_rows

MAX_RECORDING_ROWS = 1_000_000


@dataclass(frozen=True)
class Retimed:
    """One chunk at another rate."""

    actions: Array
    """Of shape (commands, columns), at the policy's Hz."""
    inconsistency: float
    """The paper's score of the source rows, from 0 to 2."""


@dataclass(frozen=True)
class RetimedRecording:
    """A recording at another rate. Each array has one entry a command."""

    actions: Array
    strides: Array
    inconsistency: Array
    """The score of the chunk that the command came from."""


def retime(
    actions: ArrayLike, rate: float, profile: ProfileLike, rule: str | Rule = "guarded"
) -> Retimed:
    """Retime all rows of one chunk, from rest to rest.

    Absolute targets set out from the first row, and offsets stay offsets.

    Args:
        actions: The chunk, of shape (rows, columns), with a row for each source step.
        rate: From 0.2 to 4 times the policy's pace.
        profile: What the columns mean: a built-in name, a TOML file or a `Profile`.
        rule: How the rate becomes commands, as for `freespeed serve --rule`.

    Raises:
        ValueError: The rows, the rate, the rule or the profile is bad. It names the cause.
    """
    space = _space(profile)
    rule, rate = make_rule(rule, space.profile), _moving_rate(rate)
    chunk = check_chunk(space, actions, MAX_ROWS)
    state = starting_state(space, chunk.rows)
    if not (rule.live or space.velocities or space.accelerations or space.range_binds):
        # At the policy's Hz, and with no cap on them, the rewritten rows are the commands.
        rows = rule.rows(own_rows(space, chunk, state), state, rate)
        return Retimed(rows.take(0, rows.count, state), chunk.inconsistency)
    chunk.continues = True  # No policy is going to look at its end.
    moves = _play(Player(space, rule, rate), iter([chunk]), state)
    return Retimed(np.array([move.action for move, _ in moves]), chunk.inconsistency)


def retime_recording(
    actions: ArrayLike, rate: float, profile: ProfileLike, rule: str | Rule = "guarded"
) -> RetimedRecording:
    """Retime a whole recording as the service would: a horizon at a time, with the next waiting."""
    space = _space(profile)
    player = Player(space, make_rule(rule, space.profile), _moving_rate(rate))
    rows = check_recording(space, actions)
    played = _play(player, _chunks(space, rows), starting_state(space, rows))
    moves, scores = zip(*played, strict=True)
    return RetimedRecording(
        np.array([move.action for move in moves]),
        np.array([move.stride for move in moves]),
        np.array(scores),
    )


def check_recording(space: Space, actions: ArrayLike) -> Array:
    """The rows of a recording, checked as a whole so that an error names the recording's row."""
    try:
        rows = check_rows(space, actions, MAX_RECORDING_ROWS)
        if not space.has_offsets:
            check_steps(space, rows)
    except RefusalError as error:
        raise RefusalError(error.reason, error.message.replace("chunk", "recording")) from None
    return rows


def chunk_rows(space: Space, rows: Array, start: int) -> Array:
    """The chunk of a recording that begins at row `start`, with rows to look ahead to.

    Offsets count from the start of their own chunk, so those of the next say nothing.
    """
    horizon = space.profile.horizon
    ahead = 0 if space.has_offsets else max(0, min(horizon, space.max_rows - horizon))
    return rows[start : start + horizon + ahead]


def _chunks(space: Space, rows: Array) -> Iterator[Chunk]:
    horizon = space.profile.horizon
    for start in range(0, len(rows), horizon):
        chunk = check_chunk(space, chunk_rows(space, rows, start), horizon)
        chunk.continues = True
        yield chunk


def _play(player: Player, chunks: Iterator[Chunk], state: Row) -> Iterator[tuple[Move, float]]:
    """Each move of a robot that sets out from `state`, and the score of the chunk it is from."""
    player.supervisor.setting_out, queue = state, player.queue
    while True:
        while queue.waiting is None and (chunk := next(chunks, None)):
            player.put(chunk)
        if not queue:
            break
        if not player.started:
            player.start()
            player.join_waiting()
        score, move = player.inconsistency, player.advance()
        assert move is not None
        yield move, score
    while (trailing := player.trailing) or player.tracker.braking:
        action = player.rest()
        if trailing or player.tracker.braking:
            yield Move(action), player.inconsistency


def starting_state(space: Space, rows: Array) -> Row:
    """Where an imagined robot stands before `rows`: on the first target, and at no offset."""
    state: Row = rows[0].tolist()
    for group in space.profile.groups if space.has_offsets else ():
        for column in group.columns if group.mode == "offset" else ():
            state[column] = space.neutral[column]
    return state


def _moving_rate(rate: float) -> float:
    if rate == 0:
        raise RefusalError(
            Reason.BAD_RATE, f"rate 0 is a pause, which never ends: use {MIN_RATE} to {MAX_RATE:g}"
        )
    return check_rate(rate)


def _space(profile: ProfileLike) -> Space:
    if isinstance(profile, str) and profile in built_in_profiles():
        return _built_in_space(profile)
    return Space(load_profile(profile))


@lru_cache
def _built_in_space(name: str) -> Space:
    return Space(load_profile(name))
