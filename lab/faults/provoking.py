"""Faults that show only while something keeps happening."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from lab.waiting import wait_until

MAX_SECONDS = 300


def until_logged(log: Path, text: str, provoke: Callable[[], object], timeout: float = 60) -> None:
    earlier = log.read_text().count(text)

    def logged() -> bool:
        provoke()
        return log.read_text().count(text) > earlier

    wait_until(logged, f"'{text}' in {log.name}", timeout)


def keep_provoking(undo: ExitStack, provoke: Callable[[], object], pause: float = 3) -> None:
    """In the background, until the fault is healed or MAX_SECONDS have passed."""
    healed = threading.Event()
    deadline = time.monotonic() + MAX_SECONDS

    def repeat() -> None:
        while time.monotonic() < deadline:
            provoke()
            if healed.wait(pause):
                return

    work = undo.enter_context(ThreadPoolExecutor(max_workers=1)).submit(repeat)
    undo.callback(work.result)
    undo.callback(healed.set)
