"""The RPCs of `freespeed.v1.SpeedControl`."""

import contextlib
import threading
import time
from collections.abc import Iterator, Sequence
from typing import NoReturn

import grpc
import msgspec
import numpy as np
from msgspec.structs import astuple, replace

from freespeed.engine.events import Submit
from freespeed.engine.state import Receipt
from freespeed.motion.chunk import Chunk, Fate
from freespeed.motion.refusal import OvertakenError, Reason, RefusalError
from freespeed.motion.rules import make_rule
from freespeed.outcomes.entries import check_outcome
from freespeed.service import quotas, wire
from freespeed.service.access import user_of
from freespeed.service.changer import Changer
from freespeed.service.config import Config
from freespeed.service.driver_stream import DriverStream, Responses, Updates
from freespeed.service.hub import UNTIMELY, Hub
from freespeed.service.logs import log
from freespeed.service.policy_line import Frames, PolicyLine
from freespeed.service.state_file import StateFile
from freespeed_client.arrays import write_observation
from freespeed_client.connection import ACCEPTED_HEADER, REASON_TRAILER
from freespeed_client.v1 import speed_control_pb2 as pb
from freespeed_client.v1.speed_control_pb2_grpc import SpeedControlServicer

Context = grpc.ServicerContext


def refuse(context: Context, refusal: RefusalError) -> NoReturn:
    """End a call with a refusal."""
    untimely = refusal.reason in (*UNTIMELY, Reason.BUSY)
    context.set_trailing_metadata(((REASON_TRAILER, refusal.reason.value),))
    context.abort(
        grpc.StatusCode.FAILED_PRECONDITION if untimely else grpc.StatusCode.INVALID_ARGUMENT,
        refusal.message,
    )


def await_hello(updates: Updates, context: Context) -> pb.Hello | None:
    """A driver's first message; None if its stream ends first, or is cancelled for its silence."""
    silence = threading.Timer(quotas.HELLO_SECONDS, context.cancel)
    silence.start()
    try:
        return next(updates).hello
    except (StopIteration, grpc.RpcError):
        return None
    finally:
        silence.cancel()


@contextlib.contextmanager
def _refusing(context: Context) -> Iterator[None]:
    try:
        yield
    except RefusalError as refusal:
        refuse(context, refusal)


class Servicer(SpeedControlServicer):
    """Translates between gRPC and the hub. The proto documents each call."""

    def __init__(self, hub: Hub, config: Config, state: StateFile) -> None:
        self._hub, self._state = hub, state
        self._access, self._driver_hz = config.access, config.driver_hz
        self._fixed = wire.fixed_status(hub.engine, config.rule)
        self._changer = Changer(hub, state)
        self._waiting_submits = threading.Semaphore(quotas.WAITING_SUBMITS)
        self._answered = ("", 0.0)
        """To whom and when a waiting submit was last answered."""
        self._last_reset = (0, 0.0)
        """The epoch with which a reset was last answered, and when."""

    def SubmitChunk(
        self, request: pb.SubmitChunkRequest, context: Context
    ) -> pb.SubmitChunkResponse:
        if not request.wait:
            return self._submit_chunk(request, context)
        if not self._waiting_submits.acquire(blocking=False):
            why = f"too many submits are waiting; the limit is {quotas.WAITING_SUBMITS}"
            refuse(context, self._hub.count(RefusalError(Reason.BUSY, why)))
        try:
            return self._submit_chunk(request, context)
        finally:
            self._waiting_submits.release()

    def StreamChunks(
        self, replies: Iterator[pb.StreamChunksRequest], context: Context
    ) -> Iterator[pb.StreamChunksResponse]:
        with _refusing(context):
            line = self._hub.connect_policy()
        self._name_policy(context)
        try:
            if not context.add_callback(line.close):
                return
            log.info("policy connected")
            context.send_initial_metadata((ACCEPTED_HEADER,))
            threading.Thread(target=self._take_replies, args=(replies, line), daemon=True).start()
            while mail := line.next():
                if isinstance(mail, RefusalError):
                    yield pb.StreamChunksResponse(refusal=wire.refusal(mail))
                    continue
                asked, observation = mail
                response = pb.StreamChunksResponse()
                request = response.request
                request.id, request.episode, request.source_position = astuple(asked)
                if isinstance(observation, pb.Observation):
                    request.observation.CopyFrom(observation)
                elif observation:
                    assert not isinstance(observation, Frames)
                    write_observation(observation, request.observation)
                yield response
        finally:
            line.close()

    def StreamCommands(self, updates: Updates, context: Context) -> Responses:
        hub = self._hub
        if (hello := await_hello(updates, context)) is None:
            return
        with _refusing(context):
            driver = wire.driver(hello, self._driver_hz)
            with hub.lock:
                line = hub.connect_driver(
                    driver, hello.driver_id, hello.memory, hello.targets_dropped
                )
                session = wire.session(hub.engine, driver, hub.instance)
        try:
            if context.add_callback(line.close):
                yield pb.StreamCommandsResponse(session=session)
                yield from DriverStream(hub, line, driver).run(updates)
        except RefusalError as refusal:
            refuse(context, refusal)
        finally:
            line.close()

    def SetRate(self, request: pb.SetRateRequest, context: Context) -> pb.SetRateResponse:
        with _refusing(context):
            return self._changer.set_rate(request, self._access.who(context))

    def SetLimit(self, request: pb.SetLimitRequest, context: Context) -> pb.SetLimitResponse:
        with _refusing(context):
            return self._changer.set_limit(request, self._access.who(context))

    def Reset(self, request: pb.ResetRequest, context: Context) -> pb.ResetResponse:
        hub, who = self._hub, self._access.who(context)
        with _refusing(context), hub.lock:
            logged = hub.reset(who, request.outcome or None)
            response = pb.ResetResponse(episode=hub.engine.episode, epoch=hub.engine.epoch)
        if logged:
            response.logged.CopyFrom(wire.logged(logged))
            response.storage_problem = hub.episodes.wait() if request.outcome else ""
        self._last_reset = (response.epoch, hub.clock())
        return response

    def GetEpisodes(
        self, request: pb.GetEpisodesRequest, context: Context
    ) -> pb.GetEpisodesResponse:
        return wire.episodes(self._hub.episodes, self._hub.engine.rates, request.latest)

    def SetOutcome(self, request: pb.SetOutcomeRequest, context: Context) -> pb.SetOutcomeResponse:
        number = request.number if request.HasField("number") else None
        with _refusing(context):
            logged = self._hub.episodes.set_outcome(check_outcome(request.outcome), number)
        who = self._access.who(context)
        log.info("outcome set", number=logged.number, outcome=logged.outcome, **who)
        self._hub.episodes.wait()
        return pb.SetOutcomeResponse(logged=wire.logged(logged))

    def StartTrial(self, request: pb.StartTrialRequest, context: Context) -> pb.StartTrialResponse:
        episodes, rates = self._hub.episodes, self._hub.engine.rates
        target = request.target if request.HasField("target") else None
        with _refusing(context):
            episodes.start_trial(target, request.afresh, rates)
        self._hub.episodes.wait()
        return pb.StartTrialResponse(trial=wire.episodes(episodes, rates, 0).trial)

    def GetStatus(self, request: pb.GetStatusRequest, context: Context) -> pb.GetStatusResponse:
        return pb.GetStatusResponse(status=self._status(context))

    def WatchStatus(
        self, request: pb.WatchStatusRequest, context: Context
    ) -> Iterator[pb.WatchStatusResponse]:
        interval = request.interval or 0.1
        if not 0.02 <= interval <= 60:
            refuse(context, RefusalError(Reason.BAD_REQUEST, "interval must be 0.02 to 60 seconds"))
        ended = _ended(context)
        while not self._hub.closed.is_set():
            yield pb.WatchStatusResponse(status=self._status(context))
            if ended.wait(interval):
                return

    def GetTrack(self, request: pb.GetTrackRequest, context: Context) -> pb.GetTrackResponse:
        hub, engine = self._hub, self._hub.engine
        terms = (make_rule(self._fixed.rule, engine.space.profile), engine.settings.max_rate)
        known = (engine.learnt_profile, hub.status().response, *terms, engine.rates.limits)
        track = hub.keeper.track(*known, hub.schedule.take_turns)
        return pb.GetTrackResponse(track_json=msgspec.json.encode(track).decode())

    def _status(self, context: Context) -> pb.Status:
        status = wire.status(self._hub.status(), self._fixed)
        status.pause_cause = self._state.pause_cause
        status.storage_problem = self._state.lasting_problem
        status.read_only = self._access.read_only(context)
        return status

    def _submit_chunk(
        self, request: pb.SubmitChunkRequest, context: Context
    ) -> pb.SubmitChunkResponse:
        hub, engine = self._hub, self._hub.engine
        epoch = request.epoch if request.HasField("epoch") else None
        event = Submit(
            (),
            width=request.width,
            episode=request.episode if request.HasField("episode") else None,
            epoch=epoch if request.instance in ("", hub.instance) else 0,
            age=request.age or self._since_answer(request, context),
            skip=request.skip,
            continues=request.continues,
            origin=wire.row(request.origin),
        )
        response, chunk = pb.SubmitChunkResponse(instance=hub.instance), None
        try:
            _, chunk, response.replaced, _ = self._submit(event, request.actions)
            response.inconsistency = chunk.inconsistency
            self._name_policy(context)
        except RefusalError as refusal:
            hub.log_refusal(refusal)
            if not (request.wait and refusal.reason in UNTIMELY):
                refuse(context, refusal)
            response.discarded = refusal.message
        if request.wait:
            hub.wait_until(lambda: self._next_wanted(chunk, request.continues), _ended(context))
            if hub.closed.is_set():
                context.abort(grpc.StatusCode.UNAVAILABLE, "it has shut down")
            self._answered = (context.peer(), hub.clock())
        with hub.lock:
            if chunk:
                response.discarded, response.covered = chunk.why, chunk.covered
            response.episode, response.epoch = engine.episode, engine.epoch
            response.source_position = engine.position
        return response

    def _name_policy(self, context: Context) -> None:
        self._hub.episodes.policy = user_of(context)

    def _since_answer(self, request: pb.SubmitChunkRequest, context: Context) -> float:
        """A policy in a loop observes after its last answer, so its chunk is at most that old."""
        (caller, answered_at), (epoch, reset_at) = self._answered, self._last_reset
        if not request.wait or request.continues:
            return 0.0
        answers = [answered_at] if caller == context.peer() else []
        if epoch and request.epoch == epoch:
            answers.append(reset_at)
        return self._hub.clock() - max(answers) if answers else 0.0

    def _submit(self, event: Submit, actions: Sequence[float]) -> Receipt:
        hub = self._hub
        most, width = hub.engine.space.max_rows, hub.engine.space.width
        if len(actions) <= most * width:
            numbers = wire.numbers(actions, hub.schedule.take_turns)
            return hub.submit(replace(event, actions=numbers))
        # Too large even to convert. The engine still has to refuse it, which ends its request, so
        # it gets the smallest chunk that is too large.
        with contextlib.suppress(RefusalError):
            hub.submit(replace(event, actions=np.zeros((most + 1, width)), width=None))
        why = f"the chunk has {len(actions)} numbers; the limit is {most} rows of {width}"
        hub.report_problem(why)
        raise RefusalError(Reason.TOO_LARGE, why)

    def _next_wanted(self, chunk: Chunk | None, continues: bool) -> bool:
        engine = self._hub.engine
        if continues and chunk and chunk.fate is not Fate.DISCARDED:
            return chunk.fate is not Fate.QUEUED and engine.has_room
        return engine.wants_chunk

    def _take_replies(self, replies: Iterator[pb.StreamChunksRequest], line: PolicyLine) -> None:
        with contextlib.suppress(grpc.RpcError):
            for reply in replies:
                try:
                    self._submit(Submit((), reply.request_id, reply.width), reply.actions)
                except RefusalError as refusal:
                    self._hub.log_refusal(refusal)
                    if not isinstance(refusal, OvertakenError):
                        line.post(refusal)
                    # Only a refused reply can come unasked, so this bounds the stream's pace.
                    time.sleep(1 / quotas.CALLS_PER_SECOND)
        line.close()
        log.info("policy disconnected")


def _ended(context: Context) -> threading.Event:
    """An event that is set when the call is cancelled or out of time."""
    ended = threading.Event()
    if not context.add_callback(ended.set):
        ended.set()
    return ended
