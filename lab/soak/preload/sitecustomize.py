"""Python loads this into a soaked agent at start. On SIGUSR1 it tells what only the process itself can count."""

import asyncio
import os
import signal
from pathlib import Path


def _count_tasks(*_: object) -> None:
    Path(os.environ["SOAK_TASKS_FILE"]).write_text(str(len(asyncio.all_tasks())))


signal.signal(signal.SIGUSR1, _count_tasks)
