"""The engine's values as `freespeed.v1` messages, and back."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from msgspec.structs import asdict

from freespeed.engine.driver import Driver
from freespeed.engine.engine import Engine
from freespeed.engine.rates import Rates
from freespeed.engine.state import Command, Status
from freespeed.motion.checks import GiveWay
from freespeed.motion.profile_fields import MAX_COLUMNS
from freespeed.motion.refusal import Reason, RefusalError
from freespeed.motion.space import Array, Row
from freespeed.outcomes.entries import LoggedEpisode
from freespeed.outcomes.table import counts
from freespeed.service.holds import brake_for
from freespeed.service.stored_log import StoredLog
from freespeed_client.v1 import speed_control_pb2 as pb

NUMBERS_AT_ONCE = 4096
"""No other thread runs while protobuf converts numbers, so a long field goes in pieces."""


def numbers(actions: Sequence[float], give_way: GiveWay) -> Array:
    """A repeated field as a flat array. It is read-only, so a recorder need not copy it."""
    array = np.empty(len(actions))
    for start in range(0, len(array), NUMBERS_AT_ONCE):
        if start:
            give_way()
        array[start : start + NUMBERS_AT_ONCE] = actions[start : start + NUMBERS_AT_ONCE]
    array.flags.writeable = False
    return array


def row(values: Sequence[float]) -> Row | None:
    """A repeated field as a row; None if empty. Of a huge one, just enough to be refused."""
    return list(values[: MAX_COLUMNS + 1]) if values else None


def driver(hello: pb.Hello, default_hz: float) -> Driver:
    """The driver that `hello` describes."""
    if hello.clock not in (pb.CLOCK_SIDECAR, pb.CLOCK_DRIVER):
        raise RefusalError(Reason.BAD_REQUEST, "the first message must be a hello with a clock")
    return Driver(hello.hz or default_hz, hello.clock == pb.CLOCK_SIDECAR, hello.lockstep)


def session(engine: Engine, terms: Driver, instance: str) -> pb.Session:
    """The answer to a driver's hello."""
    return pb.Session(
        instance=instance,
        profile=engine.space.profile.name,
        width=engine.space.width,
        hz=terms.hz,
        window=terms.window,
        valid_for=terms.expiry,
        sequence=engine.sequence,
        still=engine.space.still,
        target_columns=engine.space.arm_targets,
        rate=engine.rates.commanded,
        resume_rate=engine.rates.resume_rate,
        braking=[
            pb.BrakingLimit(columns=columns, deceleration=deceleration)
            for columns, deceleration in brake_for(engine.space).limits
        ],
    )


def refusal(error: RefusalError) -> pb.Refusal:
    """A refusal on an open stream."""
    return pb.Refusal(reason=error.reason.value, message=error.message)


def write_command(source: Command, valid_for: float, message: pb.Command) -> None:
    """Put one tick's command into `message`."""
    message.sequence, message.episode = source.sequence, source.episode
    if source.action:
        message.action.extend(source.action)
    if source.hold:
        message.hold, message.hold_reason = True, source.hold.value
    message.source_position, message.stride = source.position, source.stride
    message.valid_for = valid_for
    message.rate, message.resume_rate = source.rate, source.resume_rate


def fixed_status(engine: Engine, rule: str) -> pb.Status:
    """The part of the status that never changes."""
    profile = engine.space.profile
    return pb.Status(
        max_rate=engine.settings.max_rate,
        profile=profile.name,
        rule=rule,
        width=profile.width,
        horizon=profile.horizon,
        policy_hz=profile.hz,
        profile_json=profile.json(),
    )


def status(now: Status, fixed: pb.Status) -> pb.Status:
    """The whole status."""
    limits = [pb.Limit(**limit._asdict()) for limit in now.limits]
    figures = [pb.Figure(**figure._asdict()) for figure in now.figures]
    message = pb.Status(**{**now._asdict(), "limits": limits, "figures": figures})
    message.MergeFrom(fixed)
    return message


def logged(episode: LoggedEpisode) -> pb.LoggedEpisode:
    """One episode of the log."""
    return pb.LoggedEpisode(**asdict(episode))


def episodes(log: StoredLog, rates: Rates, latest: int) -> pb.GetEpisodesResponse:
    """The table of rates, the trial's next step within `rates`, and so many `latest` episodes."""
    (alike, table), every, step = log.compare(), log.episodes(), log.trial_step(rates)
    left_out = Counter(x.mark or x.outcome for x in alike if not counts(x))
    message = pb.GetEpisodesResponse(
        rates=[pb.RateSummary(**vars(summary)) for summary in table.values()],
        left_out=left_out + Counter(earlier=len(every) - len(alike)),
        trial=pb.TrialStep(**vars(step)) if step else None,
        storage_problem=log.problem,
    )
    for episode in every[max(0, len(every) - latest) :]:
        message.latest.append(logged(episode))
    return message
