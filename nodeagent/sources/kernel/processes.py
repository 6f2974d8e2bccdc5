"""Open vSwitch's and OVN's processes."""

import asyncio
import os
import time
from contextlib import suppress
from typing import NamedTuple

from nodeagent.model.facts import OVS_PROCESSES, OVSDB_SERVER, Process, Processes
from nodeagent.model.facts.fact import current
from nodeagent.settings import Settings
from nodeagent.sources.base import PollingSource
from nodeagent.sources.board import Board

# How often the whole process table is searched for a daemon that stays missing.
SEARCH_SECONDS = 30.0
INTERVALS_IN_A_BEAT = 3  # while all three answer on their sockets, which show a death or a freeze first

_TICKS_A_SECOND, _PAGE_BYTES = os.sysconf("SC_CLK_TCK"), os.sysconf("SC_PAGE_SIZE")
_MAX_BYTES = 8 << 10
_GONE_OR_HIDDEN = (FileNotFoundError, ProcessLookupError, PermissionError)


class _Stat(NamedTuple):
    """Of /proc/PID/stat. psutil can read another /proc only by moving the whole program there."""

    pid: int
    name: str
    state: str
    cpu_ticks: int
    start_ticks: int
    resident_pages: int


class ProcessSource(PollingSource):
    rest = 0.2

    def __init__(self, settings: Settings, board: Board) -> None:
        super().__init__(settings, board, board.processes)
        hosts_own = settings.host_path("/proc")
        self._proc = str(hosts_own) if os.path.exists(hosts_own / "1") else "/proc"
        self._found: dict[str, _Stat] = {}
        self._search_at = 0.0
        self._states: list[str | None] = []
        self._sees_host = False
        self._daemons = board.vswitchd, board.ovsdb_server, board.ovn_controller
        for slot in self._daemons:
            slot.on_change(self._daemon_changed)

    def wake(self, *, afresh: bool = False) -> None:
        if afresh:
            self._search_at = 0.0
        super().wake()

    def _daemon_changed(self) -> None:
        daemons = (current(slot.fact()) for slot in self._daemons)
        before, self._states = self._states, [daemon.state if daemon else None for daemon in daemons]
        if self._states != before and not self.settings.one_shot:
            self.wake(afresh=True)

    async def look(self) -> None:
        self.period = self.settings.interval * (INTERVALS_IN_A_BEAT if set(self._states) == {"answering"} else 1)
        try:
            running = self._measure()
            if len(running) < len(OVS_PROCESSES) and time.monotonic() >= self._search_at:
                self._search_at = time.monotonic() + SEARCH_SECONDS
                # In a thread, as reading a command line waits for a process that is stuck in the kernel.
                self._found = await asyncio.to_thread(self._search)
                # Only the host's PID namespace has kernel threads, and hidepid hides them with the rest.
                self._sees_host = self._read(2, "comm").strip() == "kthreadd"
                running = self._measure()
        except OSError as error:
            self._search_at = 0.0
            self.board.processes.fail(f"cannot read {self._proc}: {error.strerror}")
        else:
            self.board.processes.set(Processes(running, self._sees_host), valid_for=self.valid_for)

    def _measure(self) -> tuple[Process, ...]:
        booted_at = time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)
        still_there = {
            name: now
            for name, found in self._found.items()
            if (now := self._stat(found.pid)) and (now.name, now.start_ticks) == (name, found.start_ticks)
        }
        if len(still_there) < len(self._found):
            self._search_at = 0.0
        self._found = still_there
        return tuple(_process(stat, booted_at) for stat in still_there.values())

    def _search(self) -> dict[str, _Stat]:
        found: dict[str, _Stat] = {}
        for pid in sorted(int(entry) for entry in os.listdir(self._proc) if entry.isdecimal()):
            name = self._read(pid, "comm").strip()
            if name in OVS_PROCESSES and name not in found:
                with suppress(*_GONE_OR_HIDDEN):
                    if (stat := self._stat(pid)) and self._is_the_nodes_own(stat):
                        found[name] = stat
        return {name: found[name] for name in OVS_PROCESSES if name in found}

    def _is_the_nodes_own(self, stat: _Stat) -> bool:
        """A pod may run its own Open vSwitch, and OVN's two databases are ovsdb-servers too."""
        # Unlike ns/net, this file needs no privilege, and it too differs between network namespaces.
        if os.stat(f"{self._proc}/{stat.pid}/net/dev").st_ino != os.stat("/proc/self/net/dev").st_ino:
            return False
        command = self._read(stat.pid, "cmdline") if stat.name == OVSDB_SERVER else ""
        return "nb_db" not in command and "sb_db" not in command

    def _stat(self, pid: int) -> _Stat | None:
        """None for a process that has ended."""
        head, _, tail = self._read(pid, "stat").rpartition(") ")
        fields = tail.split()  # from the third in proc_pid_stat(5)
        if not fields or fields[0] == "Z":
            return None
        cpu_ticks = int(fields[11]) + int(fields[12])
        return _Stat(pid, head.partition("(")[2], fields[0], cpu_ticks, int(fields[19]), int(fields[21]))

    def _read(self, pid: int, name: str) -> str:
        """Raises OSError only for the agent's own troubles, which must not pass for a daemon's absence."""
        try:
            with open(f"{self._proc}/{pid}/{name}", "rb", buffering=0) as file:
                return file.read(_MAX_BYTES).decode(errors="replace")
        except _GONE_OR_HIDDEN:
            return ""


def _process(stat: _Stat, booted_at: float) -> Process:
    return Process(
        name=stat.name,
        pid=stat.pid,
        started_at=round(booted_at + stat.start_ticks / _TICKS_A_SECOND, 2),
        stopped=stat.state in ("T", "t"),
        cpu_seconds=round(stat.cpu_ticks / _TICKS_A_SECOND, 2),
        resident_bytes=stat.resident_pages * _PAGE_BYTES,
    )
