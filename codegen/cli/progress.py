"""A progress bar for work that turns out to be long, on a terminal only."""

from __future__ import annotations

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from codegen.diag import Report
from codegen.support.threads import PROGRESS_THREAD

DELAY_SECONDS = 2.0
_REFRESH_SECONDS = 0.2


@contextmanager
def showing_progress(report: Report) -> Iterator[None]:
    """A thread watches the report, so the work itself pays nothing."""
    if not sys.stderr.isatty():
        yield
        return
    done = threading.Event()
    watcher = threading.Thread(None, _watch, PROGRESS_THREAD, (report, done), daemon=True)
    watcher.start()
    try:
        yield
    finally:
        done.set()
        watcher.join()


def _watch(report: Report, done: threading.Event) -> None:
    if done.wait(DELAY_SECONDS) or not report.activity[0]:
        return
    from tqdm import tqdm

    tqdm.monitor_interval = 0  # Its thread would keep a check from using workers.
    with tqdm(total=1.0, leave=False, bar_format="{desc}") as bar:
        while True:
            label, fraction = report.activity
            bar.bar_format = "{desc} {bar} {elapsed}" if fraction else "{desc} {elapsed}"
            bar.n = min(max(fraction(), 0.0), 1.0) if fraction else 0.0
            bar.set_description_str(label)
            if done.wait(_REFRESH_SECONDS):
                return
