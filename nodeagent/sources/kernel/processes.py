"""Open vSwitch's and OVN's processes."""

import asyncio
import os
import time
from contextlib import suppress
from typing import NamedTuple

import psutil

from nodeagent.model.facts import OVS_PROCESSES, OVSDB_SERVER, Process, Processes
from nodeagent.settings import Settings
from nodeagent.sources.base import PollingSource
from nodeagent.sources.board import Board

# How often the whole process table is searched for a daemon that stays missing.
SEARCH_SECONDS = 30.0


class _Found(NamedTuple):
    process: psutil.Process
    started_after_boot: float


class ProcessSource(PollingSource):
    rest = 0.2

    def __init__(self, settings: Settings, board: Board) -> None:
        super().__init__(settings, board, board.processes)
        hosts_own = settings.host_path("/proc")
        self._proc = psutil.PROCFS_PATH = str(hosts_own) if os.path.exists(hosts_own / "1") else "/proc"
        self._found: dict[str, _Found] = {}
        self._search_at = 0.0
        self._states: list[str | None] = []
        self._sees_host = False
        for slot in (board.vswitchd, board.ovsdb_server, board.ovn_controller):
            slot.on_change(self._daemon_changed)

    def refresh(self) -> None:
        self._search_at = 0.0
        self.wake()

    def _daemon_changed(self) -> None:
        daemons = (self.board.vswitchd.value, self.board.ovsdb_server.value, self.board.ovn_controller.value)
        before, self._states = self._states, [daemon.state if daemon else None for daemon in daemons]
        if self._states != before and not self.settings.one_shot:
            self.refresh()

    async def look(self) -> None:
        running = self._measure()
        if len(running) < len(OVS_PROCESSES) and time.monotonic() >= self._search_at:
            self._search_at = time.monotonic() + SEARCH_SECONDS
            # In a thread, as reading a command line waits for a process that is stuck in the kernel.
            self._found = await asyncio.to_thread(self._search)
            # Only the host's PID namespace has kernel threads, and hidepid hides them with the rest.
            self._sees_host = self._command(2) == "kthreadd"
            running = self._measure()
        self.board.processes.set(Processes(running, self._sees_host), valid_for=self.valid_for)

    def _measure(self) -> tuple[Process, ...]:
        booted_at = time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)
        measured = {name: _measured(name, found, booted_at) for name, found in self._found.items()}
        if None in measured.values():
            self._found = {name: found for name, found in self._found.items() if measured[name]}
            self._search_at = 0.0
        return tuple(process for process in measured.values() if process)

    def _search(self) -> dict[str, _Found]:
        """psutil's own search takes ten times as long as reading the names."""
        found: dict[str, _Found] = {}
        for pid in psutil.pids():
            name = self._command(pid)
            if name in OVS_PROCESSES and name not in found:
                with suppress(psutil.Error, OSError):
                    process = psutil.Process(pid)
                    if self._is_the_nodes_own(name, process):
                        found[name] = _Found(process, process.create_time() - psutil.boot_time())
        return {name: found[name] for name in OVS_PROCESSES if name in found}

    def _is_the_nodes_own(self, name: str, process: psutil.Process) -> bool:
        """A pod may run its own Open vSwitch, and OVN's two databases are ovsdb-servers too."""
        # Unlike ns/net, this file needs no privilege, and it too differs between network namespaces.
        if os.stat(f"{self._proc}/{process.pid}/net/dev").st_ino != os.stat("/proc/self/net/dev").st_ino:
            return False
        if process.status() == psutil.STATUS_ZOMBIE:
            return False
        return name != OVSDB_SERVER or not any("nb_db" in word or "sb_db" in word for word in process.cmdline())

    def _command(self, pid: int) -> str | None:
        try:
            with open(f"{self._proc}/{pid}/comm", "rb", buffering=0) as file:
                return file.read(64).decode(errors="replace").strip()
        except OSError:
            return None


def _measured(name: str, found: _Found, booted_at: float) -> Process | None:
    process = found.process
    try:
        with process.oneshot():
            status, cpu = process.status(), process.cpu_times()
            if status == psutil.STATUS_ZOMBIE or process.name() != name:
                return None
            return Process(
                name=name,
                pid=process.pid,
                started_at=round(booted_at + found.started_after_boot, 2),
                stopped=status in (psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP),
                cpu_seconds=round(cpu.user + cpu.system, 2),
                resident_bytes=process.memory_info().rss,
            )
    except psutil.Error:
        return None
