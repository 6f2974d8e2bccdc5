"""Python loads this into a soaked agent at start. On a signal it does what cannot be done from outside."""

import asyncio
import os
import signal
from pathlib import Path


def _answer(text: object) -> None:
    Path(os.environ["SOAK_ANSWER_FILE"]).write_text(str(text))


def _make_size_limit_fatal(*_: object) -> None:
    """Python ignores the limit's signal. The log goes nowhere from now on, or it would meet the limit first."""
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    _answer("done")


signal.signal(signal.SIGUSR1, lambda *_: _answer(len(asyncio.all_tasks())))
signal.signal(signal.SIGUSR2, _make_size_limit_fatal)
