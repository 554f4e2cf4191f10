"""Runs a command, and prints its seconds, its peak memory in MiB and its exit status.

A child's peak starts at its parent's size, so the parent must be as small as this one.
"""

import os
import sys
import time

start = time.perf_counter()
quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
pid = os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet)
_, status, usage = os.wait4(pid, 0)
units_per_mebibyte = 1 << (20 if sys.platform == "darwin" else 10)
seconds = time.perf_counter() - start
print(seconds, usage.ru_maxrss / units_per_mebibyte, os.waitstatus_to_exitcode(status))
