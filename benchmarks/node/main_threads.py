"""The main threads of a node's OVS and OVN daemons, by CPU time, which holds on a loaded machine."""

import re
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from lab.node import Node

_BETWEEN_SAMPLES = 0.01
_SLEEPS = re.compile(r"^voluntary_ctxt_switches:\s+(\d+)", re.MULTILINE)


class Use(NamedTuple):
    share: float  # of the time that passed
    longest_hold: float  # seconds


class _Thread:
    """A thread that works on a request does not sleep, so no request holds it for longer than its longest run."""

    def __init__(self, pid: int) -> None:
        self._folder = Path(f"/proc/{pid}/task/{pid}")
        self.first = self.last = self._before_run = self._cpu()
        self._sleeps = self._count_sleeps()
        self.longest_run = 0.0

    def sample(self) -> None:
        """A run is counted from the last sample before it to the first after it, so never too short."""
        now = self._cpu()
        if now == self.last:
            return
        self.longest_run = max(self.longest_run, now - self._before_run)
        if (sleeps := self._count_sleeps()) != self._sleeps:
            self._sleeps, self._before_run = sleeps, self.last
        self.last = now

    def _cpu(self) -> float:
        return int((self._folder / "schedstat").read_text().split()[0]) / 1e9

    def _count_sleeps(self) -> str:
        return str(_SLEEPS.findall((self._folder / "status").read_text())[0])


def watch(node: Node, seconds: float) -> dict[str, Use]:
    """Of each daemon that runs."""
    daemons = {
        "ovs-vswitchd": node.ovs.vswitchd,
        "ovsdb-server": node.ovs.database,
        "ovn-controller": node.ovn.controller,
        "ovn-northd": node.ovn.northd,
        "northbound": node.ovn.northbound,
        "southbound": node.ovn.southbound,
    }
    threads = {name: _Thread(daemon.pid) for name, daemon in daemons.items() if daemon.running}
    began = time.monotonic()
    while (passed := time.monotonic() - began) < seconds:
        time.sleep(_BETWEEN_SAMPLES)
        for thread in threads.values():
            with suppress(FileNotFoundError, ProcessLookupError):  # it has crashed
                thread.sample()
    return {name: Use((thread.last - thread.first) / passed, thread.longest_run) for name, thread in threads.items()}
