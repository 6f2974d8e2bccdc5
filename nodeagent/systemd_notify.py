"""Tells systemd how the agent is doing, as sd_notify(3) describes."""

import asyncio
import os
import socket
from collections.abc import Callable

from nodeagent.model.text import printable

MAX_STATUS_LENGTH = 500
# Two feeds in a row may come late on a busy node before systemd gives up on us.
FEEDS_PER_DEADLINE = 3


class Notifier:
    """Does nothing unless systemd started this process."""

    def __init__(self) -> None:
        address = os.environ.get("NOTIFY_SOCKET", "")
        self._address = "\0" + address[1:] if address.startswith("@") else address
        self._watchdog_seconds = int(os.environ.get("WATCHDOG_USEC") or 0) / 1e6
        self._status: str | None = None

    def ready(self) -> None:
        self._send("READY=1")

    def status(self, text: str) -> None:
        """Set the line that `systemctl status` shows. Repeating the last one costs nothing."""
        # A line break would start another assignment, such as MAINPID=.
        if text != self._status and self._send(f"STATUS={printable(text, MAX_STATUS_LENGTH)}"):
            self._status = text

    def stopping(self) -> None:
        self._send("STOPPING=1")

    async def keep_watchdog_fed(self, is_working: Callable[[], bool]) -> None:
        """Never returns. Feeding stops while the event loop is stuck or `is_working` says no."""
        if not self._watchdog_seconds:
            await asyncio.Event().wait()
        while True:
            if is_working():
                self._send("WATCHDOG=1")
            await asyncio.sleep(self._watchdog_seconds / FEEDS_PER_DEADLINE)

    def _send(self, message: str) -> bool:
        if not self._address:
            return False
        try:
            with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
                channel.sendto(message.encode(), socket.MSG_DONTWAIT, self._address)
        except OSError:  # A systemd that is busy or re-executing must neither block the agent nor end it.
            return False
        return True
