from freespeed_client.v1 import speed_control_pb2 as _speed_control_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class RecordingHeader(_message.Message):
    __slots__ = ("format_version", "release", "started", "entries_before", "profile_json", "rule", "rule_constants", "rate", "settings")
    class RuleConstantsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    class SettingsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    FORMAT_VERSION_FIELD_NUMBER: _ClassVar[int]
    RELEASE_FIELD_NUMBER: _ClassVar[int]
    STARTED_FIELD_NUMBER: _ClassVar[int]
    ENTRIES_BEFORE_FIELD_NUMBER: _ClassVar[int]
    PROFILE_JSON_FIELD_NUMBER: _ClassVar[int]
    RULE_FIELD_NUMBER: _ClassVar[int]
    RULE_CONSTANTS_FIELD_NUMBER: _ClassVar[int]
    RATE_FIELD_NUMBER: _ClassVar[int]
    SETTINGS_FIELD_NUMBER: _ClassVar[int]
    format_version: int
    release: str
    started: int
    entries_before: int
    profile_json: str
    rule: str
    rule_constants: _containers.ScalarMap[str, float]
    rate: float
    settings: _containers.ScalarMap[str, float]
    def __init__(self, format_version: _Optional[int] = ..., release: _Optional[str] = ..., started: _Optional[int] = ..., entries_before: _Optional[int] = ..., profile_json: _Optional[str] = ..., rule: _Optional[str] = ..., rule_constants: _Optional[_Mapping[str, float]] = ..., rate: _Optional[float] = ..., settings: _Optional[_Mapping[str, float]] = ...) -> None: ...

class Entry(_message.Message):
    __slots__ = ("time", "refusal", "tick", "chunk", "set_rate", "observe", "request", "reset", "connect_driver", "disconnect_driver", "connect_policy", "disconnect_policy", "watch", "shut_down", "outcome", "gap", "resume", "set_limit", "clear_limit", "stall", "recall", "remember")
    TIME_FIELD_NUMBER: _ClassVar[int]
    REFUSAL_FIELD_NUMBER: _ClassVar[int]
    TICK_FIELD_NUMBER: _ClassVar[int]
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    SET_RATE_FIELD_NUMBER: _ClassVar[int]
    OBSERVE_FIELD_NUMBER: _ClassVar[int]
    REQUEST_FIELD_NUMBER: _ClassVar[int]
    RESET_FIELD_NUMBER: _ClassVar[int]
    CONNECT_DRIVER_FIELD_NUMBER: _ClassVar[int]
    DISCONNECT_DRIVER_FIELD_NUMBER: _ClassVar[int]
    CONNECT_POLICY_FIELD_NUMBER: _ClassVar[int]
    DISCONNECT_POLICY_FIELD_NUMBER: _ClassVar[int]
    WATCH_FIELD_NUMBER: _ClassVar[int]
    SHUT_DOWN_FIELD_NUMBER: _ClassVar[int]
    OUTCOME_FIELD_NUMBER: _ClassVar[int]
    GAP_FIELD_NUMBER: _ClassVar[int]
    RESUME_FIELD_NUMBER: _ClassVar[int]
    SET_LIMIT_FIELD_NUMBER: _ClassVar[int]
    CLEAR_LIMIT_FIELD_NUMBER: _ClassVar[int]
    STALL_FIELD_NUMBER: _ClassVar[int]
    RECALL_FIELD_NUMBER: _ClassVar[int]
    REMEMBER_FIELD_NUMBER: _ClassVar[int]
    time: float
    refusal: _speed_control_pb2.Refusal
    tick: RecordedTick
    chunk: RecordedChunk
    set_rate: RecordedRate
    observe: RecordedReport
    request: _speed_control_pb2.ChunkRequest
    reset: RecordedReset
    connect_driver: RecordedDriver
    disconnect_driver: bool
    connect_policy: RecordedPolicy
    disconnect_policy: bool
    watch: bool
    shut_down: bool
    outcome: RecordedOutcome
    gap: int
    resume: bool
    set_limit: RecordedLimit
    clear_limit: RecordedLimit
    stall: bool
    recall: RecordedRecall
    remember: RecordedRemember
    def __init__(self, time: _Optional[float] = ..., refusal: _Optional[_Union[_speed_control_pb2.Refusal, _Mapping]] = ..., tick: _Optional[_Union[RecordedTick, _Mapping]] = ..., chunk: _Optional[_Union[RecordedChunk, _Mapping]] = ..., set_rate: _Optional[_Union[RecordedRate, _Mapping]] = ..., observe: _Optional[_Union[RecordedReport, _Mapping]] = ..., request: _Optional[_Union[_speed_control_pb2.ChunkRequest, _Mapping]] = ..., reset: _Optional[_Union[RecordedReset, _Mapping]] = ..., connect_driver: _Optional[_Union[RecordedDriver, _Mapping]] = ..., disconnect_driver: bool = ..., connect_policy: _Optional[_Union[RecordedPolicy, _Mapping]] = ..., disconnect_policy: bool = ..., watch: bool = ..., shut_down: bool = ..., outcome: _Optional[_Union[RecordedOutcome, _Mapping]] = ..., gap: _Optional[int] = ..., resume: bool = ..., set_limit: _Optional[_Union[RecordedLimit, _Mapping]] = ..., clear_limit: _Optional[_Union[RecordedLimit, _Mapping]] = ..., stall: bool = ..., recall: _Optional[_Union[RecordedRecall, _Mapping]] = ..., remember: _Optional[_Union[RecordedRemember, _Mapping]] = ...) -> None: ...

class RecordedTick(_message.Message):
    __slots__ = ("command", "limited_by", "hz", "binding_limit")
    COMMAND_FIELD_NUMBER: _ClassVar[int]
    LIMITED_BY_FIELD_NUMBER: _ClassVar[int]
    HZ_FIELD_NUMBER: _ClassVar[int]
    BINDING_LIMIT_FIELD_NUMBER: _ClassVar[int]
    command: _speed_control_pb2.Command
    limited_by: str
    hz: float
    binding_limit: str
    def __init__(self, command: _Optional[_Union[_speed_control_pb2.Command, _Mapping]] = ..., limited_by: _Optional[str] = ..., hz: _Optional[float] = ..., binding_limit: _Optional[str] = ...) -> None: ...

class RecordedChunk(_message.Message):
    __slots__ = ("number", "actions", "request", "width", "episode", "epoch", "age", "skip", "continues", "origin", "inconsistency")
    NUMBER_FIELD_NUMBER: _ClassVar[int]
    ACTIONS_FIELD_NUMBER: _ClassVar[int]
    REQUEST_FIELD_NUMBER: _ClassVar[int]
    WIDTH_FIELD_NUMBER: _ClassVar[int]
    EPISODE_FIELD_NUMBER: _ClassVar[int]
    EPOCH_FIELD_NUMBER: _ClassVar[int]
    AGE_FIELD_NUMBER: _ClassVar[int]
    SKIP_FIELD_NUMBER: _ClassVar[int]
    CONTINUES_FIELD_NUMBER: _ClassVar[int]
    ORIGIN_FIELD_NUMBER: _ClassVar[int]
    INCONSISTENCY_FIELD_NUMBER: _ClassVar[int]
    number: int
    actions: RecordedNumbers
    request: int
    width: int
    episode: int
    epoch: int
    age: float
    skip: float
    continues: bool
    origin: RecordedNumbers
    inconsistency: float
    def __init__(self, number: _Optional[int] = ..., actions: _Optional[_Union[RecordedNumbers, _Mapping]] = ..., request: _Optional[int] = ..., width: _Optional[int] = ..., episode: _Optional[int] = ..., epoch: _Optional[int] = ..., age: _Optional[float] = ..., skip: _Optional[float] = ..., continues: bool = ..., origin: _Optional[_Union[RecordedNumbers, _Mapping]] = ..., inconsistency: _Optional[float] = ...) -> None: ...

class RecordedNumbers(_message.Message):
    __slots__ = ("values", "shape", "omitted")
    VALUES_FIELD_NUMBER: _ClassVar[int]
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    OMITTED_FIELD_NUMBER: _ClassVar[int]
    values: _containers.RepeatedScalarFieldContainer[float]
    shape: _containers.RepeatedScalarFieldContainer[int]
    omitted: bool
    def __init__(self, values: _Optional[_Iterable[float]] = ..., shape: _Optional[_Iterable[int]] = ..., omitted: bool = ...) -> None: ...

class RecordedOutcome(_message.Message):
    __slots__ = ("number", "skip", "covered", "discarded", "origin")
    NUMBER_FIELD_NUMBER: _ClassVar[int]
    SKIP_FIELD_NUMBER: _ClassVar[int]
    COVERED_FIELD_NUMBER: _ClassVar[int]
    DISCARDED_FIELD_NUMBER: _ClassVar[int]
    ORIGIN_FIELD_NUMBER: _ClassVar[int]
    number: int
    skip: float
    covered: float
    discarded: str
    origin: _containers.RepeatedScalarFieldContainer[float]
    def __init__(self, number: _Optional[int] = ..., skip: _Optional[float] = ..., covered: _Optional[float] = ..., discarded: _Optional[str] = ..., origin: _Optional[_Iterable[float]] = ...) -> None: ...

class RecordedRate(_message.Message):
    __slots__ = ("rate",)
    RATE_FIELD_NUMBER: _ClassVar[int]
    rate: float
    def __init__(self, rate: _Optional[float] = ...) -> None: ...

class RecordedLimit(_message.Message):
    __slots__ = ("name", "rate", "lease", "fallback", "renewed_at", "lapsed", "required", "awaited")
    NAME_FIELD_NUMBER: _ClassVar[int]
    RATE_FIELD_NUMBER: _ClassVar[int]
    LEASE_FIELD_NUMBER: _ClassVar[int]
    FALLBACK_FIELD_NUMBER: _ClassVar[int]
    RENEWED_AT_FIELD_NUMBER: _ClassVar[int]
    LAPSED_FIELD_NUMBER: _ClassVar[int]
    REQUIRED_FIELD_NUMBER: _ClassVar[int]
    AWAITED_FIELD_NUMBER: _ClassVar[int]
    name: str
    rate: float
    lease: float
    fallback: float
    renewed_at: float
    lapsed: bool
    required: bool
    awaited: bool
    def __init__(self, name: _Optional[str] = ..., rate: _Optional[float] = ..., lease: _Optional[float] = ..., fallback: _Optional[float] = ..., renewed_at: _Optional[float] = ..., lapsed: bool = ..., required: bool = ..., awaited: bool = ...) -> None: ...

class RecordedRecall(_message.Message):
    __slots__ = ("rate", "resume_rate", "limits")
    RATE_FIELD_NUMBER: _ClassVar[int]
    RESUME_RATE_FIELD_NUMBER: _ClassVar[int]
    LIMITS_FIELD_NUMBER: _ClassVar[int]
    rate: float
    resume_rate: float
    limits: _containers.RepeatedCompositeFieldContainer[RecordedLimit]
    def __init__(self, rate: _Optional[float] = ..., resume_rate: _Optional[float] = ..., limits: _Optional[_Iterable[_Union[RecordedLimit, _Mapping]]] = ...) -> None: ...

class RecordedReport(_message.Message):
    __slots__ = ("ack", "state", "has_observation")
    ACK_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    HAS_OBSERVATION_FIELD_NUMBER: _ClassVar[int]
    ack: int
    state: RecordedNumbers
    has_observation: bool
    def __init__(self, ack: _Optional[int] = ..., state: _Optional[_Union[RecordedNumbers, _Mapping]] = ..., has_observation: bool = ...) -> None: ...

class RecordedDriver(_message.Message):
    __slots__ = ("hz", "paced", "lockstep", "batch", "remembered", "targets_dropped")
    HZ_FIELD_NUMBER: _ClassVar[int]
    PACED_FIELD_NUMBER: _ClassVar[int]
    LOCKSTEP_FIELD_NUMBER: _ClassVar[int]
    BATCH_FIELD_NUMBER: _ClassVar[int]
    REMEMBERED_FIELD_NUMBER: _ClassVar[int]
    TARGETS_DROPPED_FIELD_NUMBER: _ClassVar[int]
    hz: float
    paced: bool
    lockstep: bool
    batch: int
    remembered: _containers.RepeatedScalarFieldContainer[float]
    targets_dropped: bool
    def __init__(self, hz: _Optional[float] = ..., paced: bool = ..., lockstep: bool = ..., batch: _Optional[int] = ..., remembered: _Optional[_Iterable[float]] = ..., targets_dropped: bool = ...) -> None: ...

class RecordedPolicy(_message.Message):
    __slots__ = ("needs_observation",)
    NEEDS_OBSERVATION_FIELD_NUMBER: _ClassVar[int]
    needs_observation: bool
    def __init__(self, needs_observation: bool = ...) -> None: ...

class RecordedReset(_message.Message):
    __slots__ = ("episode", "checkpoint")
    EPISODE_FIELD_NUMBER: _ClassVar[int]
    CHECKPOINT_FIELD_NUMBER: _ClassVar[int]
    episode: int
    checkpoint: Checkpoint
    def __init__(self, episode: _Optional[int] = ..., checkpoint: _Optional[_Union[Checkpoint, _Mapping]] = ...) -> None: ...

class Checkpoint(_message.Message):
    __slots__ = ("rate", "resume_rate", "epoch", "sequence", "driver", "policy", "latencies", "ticked_at", "unacknowledged", "observation_interval", "policy_connected", "released", "braking", "limits", "agreement", "learnt", "inertia")
    RATE_FIELD_NUMBER: _ClassVar[int]
    RESUME_RATE_FIELD_NUMBER: _ClassVar[int]
    EPOCH_FIELD_NUMBER: _ClassVar[int]
    SEQUENCE_FIELD_NUMBER: _ClassVar[int]
    DRIVER_FIELD_NUMBER: _ClassVar[int]
    POLICY_FIELD_NUMBER: _ClassVar[int]
    LATENCIES_FIELD_NUMBER: _ClassVar[int]
    TICKED_AT_FIELD_NUMBER: _ClassVar[int]
    UNACKNOWLEDGED_FIELD_NUMBER: _ClassVar[int]
    OBSERVATION_INTERVAL_FIELD_NUMBER: _ClassVar[int]
    POLICY_CONNECTED_FIELD_NUMBER: _ClassVar[int]
    RELEASED_FIELD_NUMBER: _ClassVar[int]
    BRAKING_FIELD_NUMBER: _ClassVar[int]
    LIMITS_FIELD_NUMBER: _ClassVar[int]
    AGREEMENT_FIELD_NUMBER: _ClassVar[int]
    LEARNT_FIELD_NUMBER: _ClassVar[int]
    INERTIA_FIELD_NUMBER: _ClassVar[int]
    rate: float
    resume_rate: float
    epoch: int
    sequence: int
    driver: RecordedDriver
    policy: RecordedPolicy
    latencies: _containers.RepeatedScalarFieldContainer[float]
    ticked_at: float
    unacknowledged: int
    observation_interval: float
    policy_connected: bool
    released: ReleasedTargets
    braking: _containers.RepeatedScalarFieldContainer[float]
    limits: _containers.RepeatedCompositeFieldContainer[RecordedLimit]
    agreement: _containers.RepeatedScalarFieldContainer[float]
    learnt: _containers.RepeatedCompositeFieldContainer[RecordedEvidence]
    inertia: _containers.RepeatedScalarFieldContainer[float]
    def __init__(self, rate: _Optional[float] = ..., resume_rate: _Optional[float] = ..., epoch: _Optional[int] = ..., sequence: _Optional[int] = ..., driver: _Optional[_Union[RecordedDriver, _Mapping]] = ..., policy: _Optional[_Union[RecordedPolicy, _Mapping]] = ..., latencies: _Optional[_Iterable[float]] = ..., ticked_at: _Optional[float] = ..., unacknowledged: _Optional[int] = ..., observation_interval: _Optional[float] = ..., policy_connected: bool = ..., released: _Optional[_Union[ReleasedTargets, _Mapping]] = ..., braking: _Optional[_Iterable[float]] = ..., limits: _Optional[_Iterable[_Union[RecordedLimit, _Mapping]]] = ..., agreement: _Optional[_Iterable[float]] = ..., learnt: _Optional[_Iterable[_Union[RecordedEvidence, _Mapping]]] = ..., inertia: _Optional[_Iterable[float]] = ...) -> None: ...

class RecordedRemember(_message.Message):
    __slots__ = ("learnt",)
    LEARNT_FIELD_NUMBER: _ClassVar[int]
    learnt: _containers.RepeatedCompositeFieldContainer[RecordedEvidence]
    def __init__(self, learnt: _Optional[_Iterable[_Union[RecordedEvidence, _Mapping]]] = ...) -> None: ...

class RecordedEvidence(_message.Message):
    __slots__ = ("group", "lags", "delays", "gains", "misses", "fastest", "top_speeds", "travel_times")
    GROUP_FIELD_NUMBER: _ClassVar[int]
    LAGS_FIELD_NUMBER: _ClassVar[int]
    DELAYS_FIELD_NUMBER: _ClassVar[int]
    GAINS_FIELD_NUMBER: _ClassVar[int]
    MISSES_FIELD_NUMBER: _ClassVar[int]
    FASTEST_FIELD_NUMBER: _ClassVar[int]
    TOP_SPEEDS_FIELD_NUMBER: _ClassVar[int]
    TRAVEL_TIMES_FIELD_NUMBER: _ClassVar[int]
    group: str
    lags: _containers.RepeatedScalarFieldContainer[float]
    delays: _containers.RepeatedScalarFieldContainer[float]
    gains: _containers.RepeatedScalarFieldContainer[float]
    misses: int
    fastest: _containers.RepeatedScalarFieldContainer[float]
    top_speeds: _containers.RepeatedScalarFieldContainer[float]
    travel_times: _containers.RepeatedScalarFieldContainer[float]
    def __init__(self, group: _Optional[str] = ..., lags: _Optional[_Iterable[float]] = ..., delays: _Optional[_Iterable[float]] = ..., gains: _Optional[_Iterable[float]] = ..., misses: _Optional[int] = ..., fastest: _Optional[_Iterable[float]] = ..., top_speeds: _Optional[_Iterable[float]] = ..., travel_times: _Optional[_Iterable[float]] = ...) -> None: ...

class ReleasedTargets(_message.Message):
    __slots__ = ("actions", "leads", "time")
    ACTIONS_FIELD_NUMBER: _ClassVar[int]
    LEADS_FIELD_NUMBER: _ClassVar[int]
    TIME_FIELD_NUMBER: _ClassVar[int]
    actions: _containers.RepeatedScalarFieldContainer[float]
    leads: _containers.RepeatedScalarFieldContainer[float]
    time: float
    def __init__(self, actions: _Optional[_Iterable[float]] = ..., leads: _Optional[_Iterable[float]] = ..., time: _Optional[float] = ...) -> None: ...
