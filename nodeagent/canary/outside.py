"""Connections to the targets outside the cluster that an administrator gave. One that answers is enough."""

import socket
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from nodeagent.canary.probes import connect, is_connected, lost, result
from nodeagent.canary.protocol import MAX_OUTSIDE_TARGETS, Result
from nodeagent.canary.race import race
from nodeagent.canary.targets import Endpoint, is_outside
from nodeagent.model.addresses import literal_address

TRIES = 2
RESOLVE_EVERY = 60.0


class OutsideProbe:
    def __init__(self, targets: Sequence[Endpoint]) -> None:
        self._targets = targets
        # A name keeps its last address while DNS fails, which is another probe's to report.
        self._addresses = {host: host for host, _ in targets if literal_address(host)}
        self._names = {host for host, _ in targets} - self._addresses.keys()
        self._resolving: threading.Thread | None = None
        self._resolve_due = 0.0
        self._answering: Endpoint | None = None
        self._helpers = ThreadPoolExecutor(MAX_OUTSIDE_TARGETS)

    def run(self, timeout: float) -> list[Result]:
        """Of the target that answered last if it still does, and else of all that have an address."""
        self._resolve_if_due(timeout)
        known = [(self._addresses[host], port) for host, port in self._targets if host in self._addresses]
        if self._answering in known and not (first := _probe(self._answering, timeout))["failed_phase"]:
            return [first]
        results = list(self._helpers.map(lambda target: _probe(target, timeout), known))
        self._answering = next((t for t, each in zip(known, results, strict=True) if not each["failed_phase"]), None)
        return results

    def _resolve_if_due(self, timeout: float) -> None:
        """In a thread of its own, as the resolver's wait is far longer than a round."""
        if (
            self._names
            and time.monotonic() >= self._resolve_due
            and not (self._resolving and self._resolving.is_alive())
        ):
            self._resolve_due = time.monotonic() + RESOLVE_EVERY
            self._resolving = threading.Thread(target=self._resolve, daemon=True)
            self._resolving.start()
            self._resolving.join(timeout)

    def _resolve(self) -> None:
        for name in self._names:
            with suppress(OSError):
                # The C library puts the addresses that this pod has a route to first.
                address = str(socket.getaddrinfo(name, None, type=socket.SOCK_STREAM)[0][4][0])
                if is_outside(address):
                    self._addresses[name] = address


def _probe(target: Endpoint, timeout: float) -> Result:
    began = time.monotonic()
    outcome = race(
        target,
        socket.SOCK_STREAM,
        begin=lambda c: connect(c, target),
        answered=is_connected,
        tries=TRIES,
        timeout=timeout,
    )
    if outcome.winner:
        outcome.winner.close()
        return result(target, began, outcome, None, "connected")
    if any(isinstance(error, ConnectionRefusedError) for error in outcome.errors):
        return result(target, began, outcome, None, "reached, though it is not listening")
    return lost(target, began, outcome, "connect", timeout)
