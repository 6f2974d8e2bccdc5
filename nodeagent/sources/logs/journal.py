"""A program's lines in the systemd journal, through journalctl."""

import asyncio
import os
import shutil
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

from nodeagent.logs.lines import MAX_LINE, Lines
from nodeagent.settings import Settings

ORIGIN = "the journal"
MAX_LOOK_BACK = 20_000  # entries
_FOLDERS = ("/run/log/journal", "/var/log/journal")


class Journal:
    def __init__(self, writer: str, settings: Settings) -> None:
        self._folders = [settings.host_path(folder) for folder in _FOLDERS]
        # With --syslog-method=unix, OVS sends no identifier.
        sender = (f"SYSLOG_IDENTIFIER={writer}", "+", f"_COMM={writer}")
        self._selection = (f"--root={settings.host_root.absolute()}", *sender)

    async def has_warnings(self) -> bool:
        """By default OVS sends only errors there, and silence would then prove nothing."""
        if not (shutil.which("journalctl") and any(map(os.path.isdir, self._folders))):
            return False
        async with self._journalctl("--priority=warning..debug", "--lines=1") as output:
            return bool(await output.read(1))

    async def read(self, since: float, take: Callable[[str], None]) -> float:
        """Up to now. Returns the time from which to follow."""
        now = time.time()
        await self._copy(take, f"--since=@{max(since, 0):.6f}", f"--until=@{now:.6f}", f"--lines={MAX_LOOK_BACK}")
        return now + 1e-6

    async def follow(self, since: float, take: Callable[[str], None]) -> None:
        """Returns only if journalctl ends."""
        # With --lines=0 instead, systemd 252 can skip entries.
        await self._copy(take, f"--since=@{since:.6f}", "--follow", "--no-tail")

    async def _copy(self, take: Callable[[str], None], *options: str) -> None:
        lines = Lines()
        async with self._journalctl(*options) as output:
            while data := await output.read(MAX_LINE):
                take(lines.add(data.decode(errors="replace")))

    @asynccontextmanager
    async def _journalctl(self, *options: str) -> AsyncIterator[asyncio.StreamReader]:
        process = await asyncio.create_subprocess_exec(
            "journalctl",
            *self._selection,
            *("--quiet", "--all", "--utc", "--output=short-iso-precise", *options),
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.DEVNULL,
        )
        assert process.stdout
        try:
            yield process.stdout
        finally:
            if not process.stdout.at_eof():
                with suppress(ProcessLookupError):
                    process.kill()
            await process.communicate()
