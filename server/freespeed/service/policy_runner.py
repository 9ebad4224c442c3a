"""The sidecar as the client of a policy server that does not speak gRPC."""

import threading
from collections.abc import Mapping

from freespeed.adapters.base import ActionLayout, Observation, PolicyServerError, Recalling
from freespeed.adapters.lerobot_rtc import Continuing
from freespeed.adapters.urls import open_policy, public_name
from freespeed.engine.events import Submit
from freespeed.engine.state import Request
from freespeed.motion.refusal import Reason, RefusalError
from freespeed.service.config import Config
from freespeed.service.hub import Hub
from freespeed.service.logs import log
from freespeed.service.policy_line import Frames, PolicyLine, Seen
from freespeed.service.progress import Follower
from freespeed_client.arrays import read_observation
from freespeed_client.errors import RefusedError
from freespeed_client.v1 import speed_control_pb2 as pb

_FIRST_BACK_OFF = 0.1
_LAST_BACK_OFF = 3.0
_MALFORMED = (Reason.EMPTY, Reason.WRONG_SHAPE, Reason.NOT_FINITE, Reason.TOO_LARGE)


class PolicyRunner:
    """Answers the engine's requests from `config.policy`, and reconnects after a fault."""

    def __init__(self, hub: Hub, config: Config) -> None:
        assert config.policy is not None
        layout, key = ActionLayout.of(config.profile), config.policy_api_key
        server = open_policy(config.policy, layout, api_key=key, timeout=config.policy_timeout)
        server.gripper.follow(config.profile)
        hub.episodes.policy = public_name(config.policy)
        self._hub, self._server = hub, server
        self.metadata: Mapping[str, object] = {}
        """What the server said of itself when it was last reached."""
        self.reached = threading.Event()
        """Set once the server has been reached."""
        self.error: PolicyServerError | None = None
        """The last failure in which it did answer: with an error, or with nonsense."""
        self._back_off, self._fault = _FIRST_BACK_OFF, ""
        self._continuing = server.client if isinstance(server.client, Continuing) else None
        self._thread = threading.Thread(target=self._run, name="policy", daemon=True)

    def start(self) -> None:
        """Connect in the background: the sidecar starts even if the server is down."""
        self._thread.start()

    def stop(self) -> None:
        """Break off an inference that is under way. Call it once the hub has closed."""
        self._server.close()
        if self._thread.is_alive():
            self._thread.join(0.1)

    def _run(self) -> None:
        hub, line = self._hub, None
        while not hub.closed.is_set():
            was_down, line = line is None, None
            try:
                self.metadata = self._server.connect()
                span = client.span if isinstance(client := self._server.client, Recalling) else 0
                line = hub.connect_policy(needs_observation=True, span=span)
                if was_down:
                    hub.report_problem("")
                    log.info("policy connected")
                self.reached.set()
                self._answer(line)
            except PolicyServerError as error:
                self._failed(line, error)
            except RefusalError as refusal:  # A policy on gRPC has the place.
                hub.log_refusal(refusal)
            except Exception:  # Without this thread the robot would hold for good.
                log.exception("the policy runner failed")
                if line:
                    line.close()
            self._server.close()
            hub.closed.wait(self._back_off)
            self._back_off = min(2 * self._back_off, _LAST_BACK_OFF)

    def _answer(self, line: PolicyLine) -> None:
        episode, follower = None, Follower(self._hub)
        while mail := line.next():
            assert not isinstance(mail, RefusalError)
            request, observation = mail
            if request.episode != episode:
                episode = request.episode
                self._server.reset()
            self._infer(request, observation, follower)

    def _infer(
        self, request: Request, observation: Seen | Frames | None, follower: Follower
    ) -> None:
        epoch, client = self._hub.engine.epoch, self._server.client
        if isinstance(observation, Frames):
            assert isinstance(client, Recalling)
            times, (*earlier, observation) = observation
            client.recall(times, [self._server.renamed(_read(each)) for each in earlier])
        if self._continuing:
            self._continuing.continue_from(follower.progress(request))
        actions = self._server.infer(_read(observation or {}))
        try:
            follower.note(self._hub.submit(Submit(actions, request.id)).chunk, epoch)
        except RefusalError as refusal:
            follower.note(None, epoch)
            if refusal.reason in _MALFORMED:
                raise PolicyServerError("malformed", refusal.message) from None
            self._hub.log_refusal(refusal)
        else:
            if self._fault:
                log.info("the policy server is back")
            self._back_off, self._fault = _FIRST_BACK_OFF, ""

    def _failed(self, line: PolicyLine | None, error: PolicyServerError) -> None:
        hub, reason, message = self._hub, error.reason, str(error)
        if reason in ("server_error", "malformed"):
            self.error = error
        if hub.closed.is_set():
            return
        hub.metrics.policy_faults.labels(reason).inc()
        hub.report_problem(f"policy server: {message}")
        if line:
            line.close()
        if reason != self._fault:
            self._fault = reason
            log.warning(
                "the policy server failed; holding and retrying", reason=reason, cause=message
            )


def _read(observation: Seen) -> Observation:
    try:
        if isinstance(observation, pb.Observation):
            return read_observation(observation)
    except RefusedError as error:
        raise PolicyServerError("malformed", f"the driver's {error}") from None
    return observation
