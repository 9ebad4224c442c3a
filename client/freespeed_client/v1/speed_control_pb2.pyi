from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Clock(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    CLOCK_UNSPECIFIED: _ClassVar[Clock]
    CLOCK_SIDECAR: _ClassVar[Clock]
    CLOCK_DRIVER: _ClassVar[Clock]
CLOCK_UNSPECIFIED: Clock
CLOCK_SIDECAR: Clock
CLOCK_DRIVER: Clock

class SubmitChunkRequest(_message.Message):
    __slots__ = ("actions", "width", "wait", "continues", "episode", "epoch", "age", "skip", "origin", "instance")
    ACTIONS_FIELD_NUMBER: _ClassVar[int]
    WIDTH_FIELD_NUMBER: _ClassVar[int]
    WAIT_FIELD_NUMBER: _ClassVar[int]
    CONTINUES_FIELD_NUMBER: _ClassVar[int]
    EPISODE_FIELD_NUMBER: _ClassVar[int]
    EPOCH_FIELD_NUMBER: _ClassVar[int]
    AGE_FIELD_NUMBER: _ClassVar[int]
    SKIP_FIELD_NUMBER: _ClassVar[int]
    ORIGIN_FIELD_NUMBER: _ClassVar[int]
    INSTANCE_FIELD_NUMBER: _ClassVar[int]
    actions: _containers.RepeatedScalarFieldContainer[float]
    width: int
    wait: bool
    continues: bool
    episode: int
    epoch: int
    age: float
    skip: float
    origin: _containers.RepeatedScalarFieldContainer[float]
    instance: str
    def __init__(self, actions: _Optional[_Iterable[float]] = ..., width: _Optional[int] = ..., wait: bool = ..., continues: bool = ..., episode: _Optional[int] = ..., epoch: _Optional[int] = ..., age: _Optional[float] = ..., skip: _Optional[float] = ..., origin: _Optional[_Iterable[float]] = ..., instance: _Optional[str] = ...) -> None: ...

class SubmitChunkResponse(_message.Message):
    __slots__ = ("inconsistency", "replaced", "episode", "epoch", "discarded", "covered", "source_position", "instance")
    INCONSISTENCY_FIELD_NUMBER: _ClassVar[int]
    REPLACED_FIELD_NUMBER: _ClassVar[int]
    EPISODE_FIELD_NUMBER: _ClassVar[int]
    EPOCH_FIELD_NUMBER: _ClassVar[int]
    DISCARDED_FIELD_NUMBER: _ClassVar[int]
    COVERED_FIELD_NUMBER: _ClassVar[int]
    SOURCE_POSITION_FIELD_NUMBER: _ClassVar[int]
    INSTANCE_FIELD_NUMBER: _ClassVar[int]
    inconsistency: float
    replaced: bool
    episode: int
    epoch: int
    discarded: str
    covered: float
    source_position: float
    instance: str
    def __init__(self, inconsistency: _Optional[float] = ..., replaced: bool = ..., episode: _Optional[int] = ..., epoch: _Optional[int] = ..., discarded: _Optional[str] = ..., covered: _Optional[float] = ..., source_position: _Optional[float] = ..., instance: _Optional[str] = ...) -> None: ...

class StreamChunksRequest(_message.Message):
    __slots__ = ("request_id", "actions", "width")
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    ACTIONS_FIELD_NUMBER: _ClassVar[int]
    WIDTH_FIELD_NUMBER: _ClassVar[int]
    request_id: int
    actions: _containers.RepeatedScalarFieldContainer[float]
    width: int
    def __init__(self, request_id: _Optional[int] = ..., actions: _Optional[_Iterable[float]] = ..., width: _Optional[int] = ...) -> None: ...

class StreamChunksResponse(_message.Message):
    __slots__ = ("request", "refusal")
    REQUEST_FIELD_NUMBER: _ClassVar[int]
    REFUSAL_FIELD_NUMBER: _ClassVar[int]
    request: ChunkRequest
    refusal: Refusal
    def __init__(self, request: _Optional[_Union[ChunkRequest, _Mapping]] = ..., refusal: _Optional[_Union[Refusal, _Mapping]] = ...) -> None: ...

class ChunkRequest(_message.Message):
    __slots__ = ("id", "episode", "observation", "source_position")
    ID_FIELD_NUMBER: _ClassVar[int]
    EPISODE_FIELD_NUMBER: _ClassVar[int]
    OBSERVATION_FIELD_NUMBER: _ClassVar[int]
    SOURCE_POSITION_FIELD_NUMBER: _ClassVar[int]
    id: int
    episode: int
    observation: Observation
    source_position: float
    def __init__(self, id: _Optional[int] = ..., episode: _Optional[int] = ..., observation: _Optional[_Union[Observation, _Mapping]] = ..., source_position: _Optional[float] = ...) -> None: ...

class Refusal(_message.Message):
    __slots__ = ("reason", "message")
    REASON_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    reason: str
    message: str
    def __init__(self, reason: _Optional[str] = ..., message: _Optional[str] = ...) -> None: ...

class Observation(_message.Message):
    __slots__ = ("values",)
    class ValuesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: Value
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[Value, _Mapping]] = ...) -> None: ...
    VALUES_FIELD_NUMBER: _ClassVar[int]
    values: _containers.MessageMap[str, Value]
    def __init__(self, values: _Optional[_Mapping[str, Value]] = ...) -> None: ...

class Value(_message.Message):
    __slots__ = ("text", "tensor")
    TEXT_FIELD_NUMBER: _ClassVar[int]
    TENSOR_FIELD_NUMBER: _ClassVar[int]
    text: str
    tensor: Tensor
    def __init__(self, text: _Optional[str] = ..., tensor: _Optional[_Union[Tensor, _Mapping]] = ...) -> None: ...

class Tensor(_message.Message):
    __slots__ = ("dtype", "shape", "data")
    DTYPE_FIELD_NUMBER: _ClassVar[int]
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    dtype: str
    shape: _containers.RepeatedScalarFieldContainer[int]
    data: bytes
    def __init__(self, dtype: _Optional[str] = ..., shape: _Optional[_Iterable[int]] = ..., data: _Optional[bytes] = ...) -> None: ...

class StreamCommandsRequest(_message.Message):
    __slots__ = ("hello", "ack", "state", "observation")
    HELLO_FIELD_NUMBER: _ClassVar[int]
    ACK_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    OBSERVATION_FIELD_NUMBER: _ClassVar[int]
    hello: Hello
    ack: int
    state: _containers.RepeatedScalarFieldContainer[float]
    observation: Observation
    def __init__(self, hello: _Optional[_Union[Hello, _Mapping]] = ..., ack: _Optional[int] = ..., state: _Optional[_Iterable[float]] = ..., observation: _Optional[_Union[Observation, _Mapping]] = ...) -> None: ...

class Hello(_message.Message):
    __slots__ = ("clock", "lockstep", "hz", "driver_id", "memory", "targets_dropped")
    CLOCK_FIELD_NUMBER: _ClassVar[int]
    LOCKSTEP_FIELD_NUMBER: _ClassVar[int]
    HZ_FIELD_NUMBER: _ClassVar[int]
    DRIVER_ID_FIELD_NUMBER: _ClassVar[int]
    MEMORY_FIELD_NUMBER: _ClassVar[int]
    TARGETS_DROPPED_FIELD_NUMBER: _ClassVar[int]
    clock: Clock
    lockstep: bool
    hz: float
    driver_id: str
    memory: Memory
    targets_dropped: bool
    def __init__(self, clock: _Optional[_Union[Clock, str]] = ..., lockstep: bool = ..., hz: _Optional[float] = ..., driver_id: _Optional[str] = ..., memory: _Optional[_Union[Memory, _Mapping]] = ..., targets_dropped: bool = ...) -> None: ...

class Memory(_message.Message):
    __slots__ = ("instance", "rate", "resume_rate")
    INSTANCE_FIELD_NUMBER: _ClassVar[int]
    RATE_FIELD_NUMBER: _ClassVar[int]
    RESUME_RATE_FIELD_NUMBER: _ClassVar[int]
    instance: str
    rate: float
    resume_rate: float
    def __init__(self, instance: _Optional[str] = ..., rate: _Optional[float] = ..., resume_rate: _Optional[float] = ...) -> None: ...

class StreamCommandsResponse(_message.Message):
    __slots__ = ("session", "command")
    SESSION_FIELD_NUMBER: _ClassVar[int]
    COMMAND_FIELD_NUMBER: _ClassVar[int]
    session: Session
    command: Command
    def __init__(self, session: _Optional[_Union[Session, _Mapping]] = ..., command: _Optional[_Union[Command, _Mapping]] = ...) -> None: ...

class Session(_message.Message):
    __slots__ = ("instance", "profile", "width", "hz", "window", "valid_for", "sequence", "still", "target_columns", "rate", "resume_rate", "braking")
    class StillEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: int
        value: float
        def __init__(self, key: _Optional[int] = ..., value: _Optional[float] = ...) -> None: ...
    INSTANCE_FIELD_NUMBER: _ClassVar[int]
    PROFILE_FIELD_NUMBER: _ClassVar[int]
    WIDTH_FIELD_NUMBER: _ClassVar[int]
    HZ_FIELD_NUMBER: _ClassVar[int]
    WINDOW_FIELD_NUMBER: _ClassVar[int]
    VALID_FOR_FIELD_NUMBER: _ClassVar[int]
    SEQUENCE_FIELD_NUMBER: _ClassVar[int]
    STILL_FIELD_NUMBER: _ClassVar[int]
    TARGET_COLUMNS_FIELD_NUMBER: _ClassVar[int]
    RATE_FIELD_NUMBER: _ClassVar[int]
    RESUME_RATE_FIELD_NUMBER: _ClassVar[int]
    BRAKING_FIELD_NUMBER: _ClassVar[int]
    instance: str
    profile: str
    width: int
    hz: float
    window: int
    valid_for: float
    sequence: int
    still: _containers.ScalarMap[int, float]
    target_columns: _containers.RepeatedScalarFieldContainer[int]
    rate: float
    resume_rate: float
    braking: _containers.RepeatedCompositeFieldContainer[BrakingLimit]
    def __init__(self, instance: _Optional[str] = ..., profile: _Optional[str] = ..., width: _Optional[int] = ..., hz: _Optional[float] = ..., window: _Optional[int] = ..., valid_for: _Optional[float] = ..., sequence: _Optional[int] = ..., still: _Optional[_Mapping[int, float]] = ..., target_columns: _Optional[_Iterable[int]] = ..., rate: _Optional[float] = ..., resume_rate: _Optional[float] = ..., braking: _Optional[_Iterable[_Union[BrakingLimit, _Mapping]]] = ...) -> None: ...

class BrakingLimit(_message.Message):
    __slots__ = ("columns", "deceleration")
    COLUMNS_FIELD_NUMBER: _ClassVar[int]
    DECELERATION_FIELD_NUMBER: _ClassVar[int]
    columns: _containers.RepeatedScalarFieldContainer[int]
    deceleration: float
    def __init__(self, columns: _Optional[_Iterable[int]] = ..., deceleration: _Optional[float] = ...) -> None: ...

class Command(_message.Message):
    __slots__ = ("sequence", "episode", "action", "hold", "hold_reason", "source_position", "stride", "valid_for", "rate", "resume_rate", "refusal")
    SEQUENCE_FIELD_NUMBER: _ClassVar[int]
    EPISODE_FIELD_NUMBER: _ClassVar[int]
    ACTION_FIELD_NUMBER: _ClassVar[int]
    HOLD_FIELD_NUMBER: _ClassVar[int]
    HOLD_REASON_FIELD_NUMBER: _ClassVar[int]
    SOURCE_POSITION_FIELD_NUMBER: _ClassVar[int]
    STRIDE_FIELD_NUMBER: _ClassVar[int]
    VALID_FOR_FIELD_NUMBER: _ClassVar[int]
    RATE_FIELD_NUMBER: _ClassVar[int]
    RESUME_RATE_FIELD_NUMBER: _ClassVar[int]
    REFUSAL_FIELD_NUMBER: _ClassVar[int]
    sequence: int
    episode: int
    action: _containers.RepeatedScalarFieldContainer[float]
    hold: bool
    hold_reason: str
    source_position: float
    stride: float
    valid_for: float
    rate: float
    resume_rate: float
    refusal: Refusal
    def __init__(self, sequence: _Optional[int] = ..., episode: _Optional[int] = ..., action: _Optional[_Iterable[float]] = ..., hold: bool = ..., hold_reason: _Optional[str] = ..., source_position: _Optional[float] = ..., stride: _Optional[float] = ..., valid_for: _Optional[float] = ..., rate: _Optional[float] = ..., resume_rate: _Optional[float] = ..., refusal: _Optional[_Union[Refusal, _Mapping]] = ...) -> None: ...

class SetRateRequest(_message.Message):
    __slots__ = ("rate", "resume", "answer_at_once", "unless_paused", "only_lower")
    RATE_FIELD_NUMBER: _ClassVar[int]
    RESUME_FIELD_NUMBER: _ClassVar[int]
    ANSWER_AT_ONCE_FIELD_NUMBER: _ClassVar[int]
    UNLESS_PAUSED_FIELD_NUMBER: _ClassVar[int]
    ONLY_LOWER_FIELD_NUMBER: _ClassVar[int]
    rate: float
    resume: bool
    answer_at_once: bool
    unless_paused: bool
    only_lower: bool
    def __init__(self, rate: _Optional[float] = ..., resume: bool = ..., answer_at_once: bool = ..., unless_paused: bool = ..., only_lower: bool = ...) -> None: ...

class SetRateResponse(_message.Message):
    __slots__ = ("rate", "previous_rate", "remembered", "paused", "resume_rate", "allowed_rate", "binding_limit", "storage_problem")
    RATE_FIELD_NUMBER: _ClassVar[int]
    PREVIOUS_RATE_FIELD_NUMBER: _ClassVar[int]
    REMEMBERED_FIELD_NUMBER: _ClassVar[int]
    PAUSED_FIELD_NUMBER: _ClassVar[int]
    RESUME_RATE_FIELD_NUMBER: _ClassVar[int]
    ALLOWED_RATE_FIELD_NUMBER: _ClassVar[int]
    BINDING_LIMIT_FIELD_NUMBER: _ClassVar[int]
    STORAGE_PROBLEM_FIELD_NUMBER: _ClassVar[int]
    rate: float
    previous_rate: float
    remembered: bool
    paused: bool
    resume_rate: float
    allowed_rate: float
    binding_limit: str
    storage_problem: str
    def __init__(self, rate: _Optional[float] = ..., previous_rate: _Optional[float] = ..., remembered: bool = ..., paused: bool = ..., resume_rate: _Optional[float] = ..., allowed_rate: _Optional[float] = ..., binding_limit: _Optional[str] = ..., storage_problem: _Optional[str] = ...) -> None: ...

class SetLimitRequest(_message.Message):
    __slots__ = ("name", "rate", "clear", "lease", "fallback")
    NAME_FIELD_NUMBER: _ClassVar[int]
    RATE_FIELD_NUMBER: _ClassVar[int]
    CLEAR_FIELD_NUMBER: _ClassVar[int]
    LEASE_FIELD_NUMBER: _ClassVar[int]
    FALLBACK_FIELD_NUMBER: _ClassVar[int]
    name: str
    rate: float
    clear: bool
    lease: float
    fallback: float
    def __init__(self, name: _Optional[str] = ..., rate: _Optional[float] = ..., clear: bool = ..., lease: _Optional[float] = ..., fallback: _Optional[float] = ...) -> None: ...

class SetLimitResponse(_message.Message):
    __slots__ = ("allowed_rate", "binding_limit", "paused", "remembered", "storage_problem", "existed")
    ALLOWED_RATE_FIELD_NUMBER: _ClassVar[int]
    BINDING_LIMIT_FIELD_NUMBER: _ClassVar[int]
    PAUSED_FIELD_NUMBER: _ClassVar[int]
    REMEMBERED_FIELD_NUMBER: _ClassVar[int]
    STORAGE_PROBLEM_FIELD_NUMBER: _ClassVar[int]
    EXISTED_FIELD_NUMBER: _ClassVar[int]
    allowed_rate: float
    binding_limit: str
    paused: bool
    remembered: bool
    storage_problem: str
    existed: bool
    def __init__(self, allowed_rate: _Optional[float] = ..., binding_limit: _Optional[str] = ..., paused: bool = ..., remembered: bool = ..., storage_problem: _Optional[str] = ..., existed: bool = ...) -> None: ...

class Limit(_message.Message):
    __slots__ = ("name", "rate", "state", "lease", "lease_left", "fallback", "required")
    NAME_FIELD_NUMBER: _ClassVar[int]
    RATE_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    LEASE_FIELD_NUMBER: _ClassVar[int]
    LEASE_LEFT_FIELD_NUMBER: _ClassVar[int]
    FALLBACK_FIELD_NUMBER: _ClassVar[int]
    REQUIRED_FIELD_NUMBER: _ClassVar[int]
    name: str
    rate: float
    state: str
    lease: float
    lease_left: float
    fallback: float
    required: bool
    def __init__(self, name: _Optional[str] = ..., rate: _Optional[float] = ..., state: _Optional[str] = ..., lease: _Optional[float] = ..., lease_left: _Optional[float] = ..., fallback: _Optional[float] = ..., required: bool = ...) -> None: ...

class ResetRequest(_message.Message):
    __slots__ = ("outcome",)
    OUTCOME_FIELD_NUMBER: _ClassVar[int]
    outcome: str
    def __init__(self, outcome: _Optional[str] = ...) -> None: ...

class ResetResponse(_message.Message):
    __slots__ = ("episode", "epoch", "logged", "storage_problem")
    EPISODE_FIELD_NUMBER: _ClassVar[int]
    EPOCH_FIELD_NUMBER: _ClassVar[int]
    LOGGED_FIELD_NUMBER: _ClassVar[int]
    STORAGE_PROBLEM_FIELD_NUMBER: _ClassVar[int]
    episode: int
    epoch: int
    logged: LoggedEpisode
    storage_problem: str
    def __init__(self, episode: _Optional[int] = ..., epoch: _Optional[int] = ..., logged: _Optional[_Union[LoggedEpisode, _Mapping]] = ..., storage_problem: _Optional[str] = ...) -> None: ...

class LoggedEpisode(_message.Message):
    __slots__ = ("number", "ended", "outcome", "seconds", "rate", "mark", "caps", "profile", "rule", "policy")
    class CapsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    NUMBER_FIELD_NUMBER: _ClassVar[int]
    ENDED_FIELD_NUMBER: _ClassVar[int]
    OUTCOME_FIELD_NUMBER: _ClassVar[int]
    SECONDS_FIELD_NUMBER: _ClassVar[int]
    RATE_FIELD_NUMBER: _ClassVar[int]
    MARK_FIELD_NUMBER: _ClassVar[int]
    CAPS_FIELD_NUMBER: _ClassVar[int]
    PROFILE_FIELD_NUMBER: _ClassVar[int]
    RULE_FIELD_NUMBER: _ClassVar[int]
    POLICY_FIELD_NUMBER: _ClassVar[int]
    number: int
    ended: float
    outcome: str
    seconds: float
    rate: float
    mark: str
    caps: _containers.ScalarMap[str, float]
    profile: str
    rule: str
    policy: str
    def __init__(self, number: _Optional[int] = ..., ended: _Optional[float] = ..., outcome: _Optional[str] = ..., seconds: _Optional[float] = ..., rate: _Optional[float] = ..., mark: _Optional[str] = ..., caps: _Optional[_Mapping[str, float]] = ..., profile: _Optional[str] = ..., rule: _Optional[str] = ..., policy: _Optional[str] = ...) -> None: ...

class RateSummary(_message.Message):
    __slots__ = ("rate", "episodes", "successes", "success_low", "success_high", "seconds", "speed_up", "successes_per_hour", "caps")
    class CapsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    RATE_FIELD_NUMBER: _ClassVar[int]
    EPISODES_FIELD_NUMBER: _ClassVar[int]
    SUCCESSES_FIELD_NUMBER: _ClassVar[int]
    SUCCESS_LOW_FIELD_NUMBER: _ClassVar[int]
    SUCCESS_HIGH_FIELD_NUMBER: _ClassVar[int]
    SECONDS_FIELD_NUMBER: _ClassVar[int]
    SPEED_UP_FIELD_NUMBER: _ClassVar[int]
    SUCCESSES_PER_HOUR_FIELD_NUMBER: _ClassVar[int]
    CAPS_FIELD_NUMBER: _ClassVar[int]
    rate: float
    episodes: int
    successes: int
    success_low: float
    success_high: float
    seconds: float
    speed_up: float
    successes_per_hour: float
    caps: _containers.ScalarMap[str, float]
    def __init__(self, rate: _Optional[float] = ..., episodes: _Optional[int] = ..., successes: _Optional[int] = ..., success_low: _Optional[float] = ..., success_high: _Optional[float] = ..., seconds: _Optional[float] = ..., speed_up: _Optional[float] = ..., successes_per_hour: _Optional[float] = ..., caps: _Optional[_Mapping[str, float]] = ...) -> None: ...

class TrialStep(_message.Message):
    __slots__ = ("target", "rate", "remaining", "text", "blocked")
    TARGET_FIELD_NUMBER: _ClassVar[int]
    RATE_FIELD_NUMBER: _ClassVar[int]
    REMAINING_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    BLOCKED_FIELD_NUMBER: _ClassVar[int]
    target: float
    rate: float
    remaining: int
    text: str
    blocked: bool
    def __init__(self, target: _Optional[float] = ..., rate: _Optional[float] = ..., remaining: _Optional[int] = ..., text: _Optional[str] = ..., blocked: bool = ...) -> None: ...

class GetEpisodesRequest(_message.Message):
    __slots__ = ("latest",)
    LATEST_FIELD_NUMBER: _ClassVar[int]
    latest: int
    def __init__(self, latest: _Optional[int] = ...) -> None: ...

class GetEpisodesResponse(_message.Message):
    __slots__ = ("rates", "latest", "left_out", "trial", "storage_problem")
    class LeftOutEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    RATES_FIELD_NUMBER: _ClassVar[int]
    LATEST_FIELD_NUMBER: _ClassVar[int]
    LEFT_OUT_FIELD_NUMBER: _ClassVar[int]
    TRIAL_FIELD_NUMBER: _ClassVar[int]
    STORAGE_PROBLEM_FIELD_NUMBER: _ClassVar[int]
    rates: _containers.RepeatedCompositeFieldContainer[RateSummary]
    latest: _containers.RepeatedCompositeFieldContainer[LoggedEpisode]
    left_out: _containers.ScalarMap[str, int]
    trial: TrialStep
    storage_problem: str
    def __init__(self, rates: _Optional[_Iterable[_Union[RateSummary, _Mapping]]] = ..., latest: _Optional[_Iterable[_Union[LoggedEpisode, _Mapping]]] = ..., left_out: _Optional[_Mapping[str, int]] = ..., trial: _Optional[_Union[TrialStep, _Mapping]] = ..., storage_problem: _Optional[str] = ...) -> None: ...

class SetOutcomeRequest(_message.Message):
    __slots__ = ("number", "outcome")
    NUMBER_FIELD_NUMBER: _ClassVar[int]
    OUTCOME_FIELD_NUMBER: _ClassVar[int]
    number: int
    outcome: str
    def __init__(self, number: _Optional[int] = ..., outcome: _Optional[str] = ...) -> None: ...

class SetOutcomeResponse(_message.Message):
    __slots__ = ("logged",)
    LOGGED_FIELD_NUMBER: _ClassVar[int]
    logged: LoggedEpisode
    def __init__(self, logged: _Optional[_Union[LoggedEpisode, _Mapping]] = ...) -> None: ...

class StartTrialRequest(_message.Message):
    __slots__ = ("target", "afresh")
    TARGET_FIELD_NUMBER: _ClassVar[int]
    AFRESH_FIELD_NUMBER: _ClassVar[int]
    target: float
    afresh: bool
    def __init__(self, target: _Optional[float] = ..., afresh: bool = ...) -> None: ...

class StartTrialResponse(_message.Message):
    __slots__ = ("trial",)
    TRIAL_FIELD_NUMBER: _ClassVar[int]
    trial: TrialStep
    def __init__(self, trial: _Optional[_Union[TrialStep, _Mapping]] = ...) -> None: ...

class GetStatusRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class GetStatusResponse(_message.Message):
    __slots__ = ("status",)
    STATUS_FIELD_NUMBER: _ClassVar[int]
    status: Status
    def __init__(self, status: _Optional[_Union[Status, _Mapping]] = ...) -> None: ...

class WatchStatusRequest(_message.Message):
    __slots__ = ("interval",)
    INTERVAL_FIELD_NUMBER: _ClassVar[int]
    interval: float
    def __init__(self, interval: _Optional[float] = ...) -> None: ...

class WatchStatusResponse(_message.Message):
    __slots__ = ("status",)
    STATUS_FIELD_NUMBER: _ClassVar[int]
    status: Status
    def __init__(self, status: _Optional[_Union[Status, _Mapping]] = ...) -> None: ...

class GetTrackRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class GetTrackResponse(_message.Message):
    __slots__ = ("track_json",)
    TRACK_JSON_FIELD_NUMBER: _ClassVar[int]
    track_json: str
    def __init__(self, track_json: _Optional[str] = ...) -> None: ...

class Status(_message.Message):
    __slots__ = ("state", "hold_reason", "limited_by", "commanded_rate", "realized_rate", "inconsistency", "resume_rate", "max_rate", "profile", "rule", "width", "horizon", "policy_hz", "driver_hz", "driver_connected", "policy_connected", "episode", "source_position", "queued_chunks", "policy_latency", "problem", "next_target", "profile_json", "allowed_rate", "limits", "binding_limit", "driver_measured_hz", "policy_wait", "problem_age", "pause_cause", "read_only", "storage_problem", "response", "figures")
    STATE_FIELD_NUMBER: _ClassVar[int]
    HOLD_REASON_FIELD_NUMBER: _ClassVar[int]
    LIMITED_BY_FIELD_NUMBER: _ClassVar[int]
    COMMANDED_RATE_FIELD_NUMBER: _ClassVar[int]
    REALIZED_RATE_FIELD_NUMBER: _ClassVar[int]
    INCONSISTENCY_FIELD_NUMBER: _ClassVar[int]
    RESUME_RATE_FIELD_NUMBER: _ClassVar[int]
    MAX_RATE_FIELD_NUMBER: _ClassVar[int]
    PROFILE_FIELD_NUMBER: _ClassVar[int]
    RULE_FIELD_NUMBER: _ClassVar[int]
    WIDTH_FIELD_NUMBER: _ClassVar[int]
    HORIZON_FIELD_NUMBER: _ClassVar[int]
    POLICY_HZ_FIELD_NUMBER: _ClassVar[int]
    DRIVER_HZ_FIELD_NUMBER: _ClassVar[int]
    DRIVER_CONNECTED_FIELD_NUMBER: _ClassVar[int]
    POLICY_CONNECTED_FIELD_NUMBER: _ClassVar[int]
    EPISODE_FIELD_NUMBER: _ClassVar[int]
    SOURCE_POSITION_FIELD_NUMBER: _ClassVar[int]
    QUEUED_CHUNKS_FIELD_NUMBER: _ClassVar[int]
    POLICY_LATENCY_FIELD_NUMBER: _ClassVar[int]
    PROBLEM_FIELD_NUMBER: _ClassVar[int]
    NEXT_TARGET_FIELD_NUMBER: _ClassVar[int]
    PROFILE_JSON_FIELD_NUMBER: _ClassVar[int]
    ALLOWED_RATE_FIELD_NUMBER: _ClassVar[int]
    LIMITS_FIELD_NUMBER: _ClassVar[int]
    BINDING_LIMIT_FIELD_NUMBER: _ClassVar[int]
    DRIVER_MEASURED_HZ_FIELD_NUMBER: _ClassVar[int]
    POLICY_WAIT_FIELD_NUMBER: _ClassVar[int]
    PROBLEM_AGE_FIELD_NUMBER: _ClassVar[int]
    PAUSE_CAUSE_FIELD_NUMBER: _ClassVar[int]
    READ_ONLY_FIELD_NUMBER: _ClassVar[int]
    STORAGE_PROBLEM_FIELD_NUMBER: _ClassVar[int]
    RESPONSE_FIELD_NUMBER: _ClassVar[int]
    FIGURES_FIELD_NUMBER: _ClassVar[int]
    state: str
    hold_reason: str
    limited_by: str
    commanded_rate: float
    realized_rate: float
    inconsistency: float
    resume_rate: float
    max_rate: float
    profile: str
    rule: str
    width: int
    horizon: int
    policy_hz: float
    driver_hz: float
    driver_connected: bool
    policy_connected: bool
    episode: int
    source_position: float
    queued_chunks: int
    policy_latency: float
    problem: str
    next_target: _containers.RepeatedScalarFieldContainer[float]
    profile_json: str
    allowed_rate: float
    limits: _containers.RepeatedCompositeFieldContainer[Limit]
    binding_limit: str
    driver_measured_hz: float
    policy_wait: float
    problem_age: float
    pause_cause: str
    read_only: bool
    storage_problem: str
    response: str
    figures: _containers.RepeatedCompositeFieldContainer[Figure]
    def __init__(self, state: _Optional[str] = ..., hold_reason: _Optional[str] = ..., limited_by: _Optional[str] = ..., commanded_rate: _Optional[float] = ..., realized_rate: _Optional[float] = ..., inconsistency: _Optional[float] = ..., resume_rate: _Optional[float] = ..., max_rate: _Optional[float] = ..., profile: _Optional[str] = ..., rule: _Optional[str] = ..., width: _Optional[int] = ..., horizon: _Optional[int] = ..., policy_hz: _Optional[float] = ..., driver_hz: _Optional[float] = ..., driver_connected: bool = ..., policy_connected: bool = ..., episode: _Optional[int] = ..., source_position: _Optional[float] = ..., queued_chunks: _Optional[int] = ..., policy_latency: _Optional[float] = ..., problem: _Optional[str] = ..., next_target: _Optional[_Iterable[float]] = ..., profile_json: _Optional[str] = ..., allowed_rate: _Optional[float] = ..., limits: _Optional[_Iterable[_Union[Limit, _Mapping]]] = ..., binding_limit: _Optional[str] = ..., driver_measured_hz: _Optional[float] = ..., policy_wait: _Optional[float] = ..., problem_age: _Optional[float] = ..., pause_cause: _Optional[str] = ..., read_only: bool = ..., storage_problem: _Optional[str] = ..., response: _Optional[str] = ..., figures: _Optional[_Iterable[_Union[Figure, _Mapping]]] = ...) -> None: ...

class Figure(_message.Message):
    __slots__ = ("group", "name", "values", "learnt")
    GROUP_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    VALUES_FIELD_NUMBER: _ClassVar[int]
    LEARNT_FIELD_NUMBER: _ClassVar[int]
    group: str
    name: str
    values: _containers.RepeatedScalarFieldContainer[float]
    learnt: bool
    def __init__(self, group: _Optional[str] = ..., name: _Optional[str] = ..., values: _Optional[_Iterable[float]] = ..., learnt: bool = ...) -> None: ...
