"""Making a daemon write a line."""

from collections.abc import Callable
from pathlib import Path

from lab.waiting import wait_until


def until_logged(log: Path, text: str, provoke: Callable[[], object], times: int = 1, timeout: float = 60) -> None:
    """Provoke until the log holds the text that many more times."""
    wanted = log.read_text().count(text) + times

    def logged() -> bool:
        provoke()
        return log.read_text().count(text) >= wanted

    wait_until(logged, f"'{text}' in {log.name}", timeout)
