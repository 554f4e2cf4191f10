"""The stable codes of diagnostics. docs/diagnostics.md explains each."""

from enum import StrEnum


class Code(StrEnum):
    # Files and commands.
    USAGE = "usage"
    UNREADABLE_INPUT = "unreadable-input"
    UNWRITABLE_OUTPUT = "unwritable-output"
    NOT_MLIR = "not-mlir"
    BAD_STREAM = "bad-stream"
    BAD_CONTAINER = "bad-container"
    TOO_LARGE = "too-large"
    NO_SEQUENCE = "no-sequence"
    NAME_CLASH = "name-clash"
    C_COMPILER = "c-compiler"
    MISSING_PACKAGE = "missing-package"
    INTERNAL = "internal"

    # The language.
    SYNTAX = "syntax"
    UNSUPPORTED_DEVICE = "unsupported-device"
    UNSUPPORTED_OP = "unsupported-op"
    UNDEFINED_NAME = "undefined-name"
    REDEFINED_NAME = "redefined-name"
    TYPE_MISMATCH = "type-mismatch"
    BAD_ATTRIBUTE = "bad-attribute"
    BAD_TILE = "bad-tile"
    BAD_CHANNEL = "bad-channel"
    BAD_BUFFER = "bad-buffer"
    BAD_CHAIN = "bad-chain"
    BAD_LOCK = "bad-lock"
    BAD_PADDING = "bad-padding"
    BAD_CALL = "bad-call"
    NEEDS_LOWERED_INPUT = "needs-lowered-input"
    PYTHON_ERROR = "python-error"
    PATH_DEPENDENT = "path-dependent"

    # Tasks and their descriptor ids.
    WHILE_LOOP = "while-loop"
    PINNED_ID = "pinned-id"
    CHAIN_TOO_LONG = "chain-too-long"
    CHAIN_MISMATCH = "chain-mismatch"
    ONE_SIDED_TASK = "one-sided-task"
    DROPPED_TASK = "dropped-task"
    CHANNEL_MISMATCH = "channel-mismatch"
    ID_SOURCE_MISMATCH = "id-source-mismatch"
    FREE_WITHOUT_IDS = "free-without-ids"
    NOT_A_TASK = "not-a-task"
    START_AFTER_FREE = "start-after-free"
    BAD_PARTITION = "bad-partition"
    ID_IN_USE = "id-in-use"
    MISSING_TOKEN = "missing-token"

    # Several controllers.
    DIVERGENT_BRANCH = "divergent-branch"

    # Profiling.
    BAD_SETTING = "bad-setting"
    BAD_PORT_LIST = "bad-port-list"
    NOTHING_TO_PROFILE = "nothing-to-profile"
    BAD_SAMPLES = "bad-samples"

    # An error where the value is constant, and otherwise the C status of the same name.
    STREAM_TOO_LONG = "stream-too-long"
    POOL_EXHAUSTED = "pool-exhausted"
    DOUBLE_FREE = "double-free"
    AWAIT_WITHOUT_TOKEN = "await-without-token"
    ID_RANGE = "id-range"
    OFFSET_RANGE = "offset-range"
    LENGTH_RANGE = "length-range"
    SIZE_RANGE = "size-range"
    STRIDE_RANGE = "stride-range"
    REPEAT_RANGE = "repeat-range"
    FIELD_RANGE = "field-range"
    MISALIGNED = "misaligned"
    LENGTH_MISMATCH = "length-mismatch"
    OUT_OF_BOUNDS = "out-of-bounds"
    DIVISION_BY_ZERO = "division-by-zero"
    SHIFT_RANGE = "shift-range"
    LOOP_STEP = "loop-step"
    ASSERTION = "assertion"
    ARGUMENT_RANGE = "argument-range"
    OVERFLOW = "overflow"

    # What the model finds.
    DEADLOCK = "deadlock"
    TIME_LIMIT = "time-limit"
    UNBOUND_KERNEL = "unbound-kernel"
    KERNEL_FAILED = "kernel-failed"
    MADE_UP_DATA = "made-up-data"
    BAD_PATCH = "bad-patch"
    NOT_MODELLED = "not-modelled"
    LIVE_DESCRIPTOR = "live-descriptor"
    LEFTOVER_TOKEN = "leftover-token"
    UNFINISHED_OUTPUT = "unfinished-output"
    DATA_RACE = "data-race"
    CHANNEL_ERROR = "channel-error"
    LOCK_RANGE = "lock-range"
    DOUBLE_ARRIVAL = "double-arrival"
    STALE_WAIT = "stale-wait"
    UNWRITTEN_READ = "unwritten-read"
    LEFTOVER_DATA = "leftover-data"

    # Why a check is undecided.
    OUT_OF_BUDGET = "out-of-budget"
    UNCOVERED_ARGUMENTS = "uncovered-arguments"
    OPEN_ORDER = "open-order"
    OPAQUE_CORE = "opaque-core"
    UNKNOWN_VALUE = "unknown-value"

    # Only ever warnings.
    QUEUE_OVERFLOW = "queue-overflow"
    UNSAFE_REUSE = "unsafe-reuse"
    LATE_POLL = "late-poll"
    SINGLE_DISPATCH = "single-dispatch"
    LONG_REPEAT = "long-repeat"
    IGNORED_VALUE = "ignored-value"
    ODD_ADDRESS = "odd-address"
    XRT_DIFFERS = "xrt-differs"
    UNKNOWN_PORT = "unknown-port"
    MISSING_SAMPLES = "missing-samples"

    @property
    def status(self) -> str:
        """The `npu_status` that stands for this code at run time."""
        return f"NPU_ERR_{self.name}"
