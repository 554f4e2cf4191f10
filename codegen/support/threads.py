"""Which other threads run in this process."""

import threading

PROGRESS_THREAD = "codegen progress"
"""The thread of this name only draws, so a forked process needs none of its locks."""


def has_other_threads() -> bool:
    return sum(thread.name != PROGRESS_THREAD for thread in threading.enumerate()) > 1
