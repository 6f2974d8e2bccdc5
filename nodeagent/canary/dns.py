"""Queries to cluster DNS: whether any is answered, and how many fail."""

import math
import os
import selectors
import socket
import struct
import time
from contextlib import ExitStack, suppress

from nodeagent.canary.probes import lost, result
from nodeagent.canary.protocol import DnsResult, Sample
from nodeagent.canary.race import OWN_TROUBLES, race
from nodeagent.canary.targets import Endpoint

TRIES = 8
SAMPLE = 20
CLEAN_SAMPLES_TO_END = 3
SAMPLE_AFTER_A_PAUSE = 20.0  # seconds; a caller who asks only once must not depend on the luck of one query


class DnsProbe:
    """Of one name server. A healthy one gets one query a round."""

    def __init__(self, server: Endpoint, name: str, *, is_name_known: bool) -> None:
        self._server = server
        self._is_name_known = is_name_known  # for a guessed name, an error can be the right answer
        self._question = b"".join(bytes([len(label)]) + label for label in name.encode().split(b"."))
        self._identifier = b""
        self._code = 0  # of the latest reply
        self._samples_due = 0
        self._last_run = -math.inf

    def run(self, timeout: float) -> DnsResult:
        """Any reply passes, an error too: it came back from the server."""
        began, self._identifier = time.monotonic(), os.urandom(2)
        has_paused, self._last_run = began - self._last_run > SAMPLE_AFTER_A_PAUSE, began
        outcome = race(
            self._server, socket.SOCK_DGRAM, begin=self._ask, answered=self._answered, tries=TRIES, timeout=timeout
        )
        if outcome.winner is None:
            return DnsResult(**lost(self._server, began, outcome, "echo", timeout), sample=None)
        outcome.winner.close()
        passed = DnsResult(**result(self._server, began, outcome, None, "DNS reply"), sample=None)
        if outcome.tries > 1 or self._code or self._samples_due or has_paused:
            sample = passed["sample"] = self._sample(timeout / 2)
            is_clean = not sample["lost"] and not sample["errors"]
            self._samples_due = max(self._samples_due - 1, 0) if is_clean else CLEAN_SAMPLES_TO_END
        return passed

    def _sample(self, wait: float) -> Sample:
        """Each from a port of its own, as the VIP picks a server by that."""
        family, codes = socket.AF_INET6 if ":" in self._server[0] else socket.AF_INET, []
        with ExitStack() as closing, selectors.PollSelector() as pending:
            for _ in range(SAMPLE):
                channel = closing.enter_context(socket.socket(family, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK))
                try:
                    self._ask(channel)
                except OSError as error:
                    if error.errno in OWN_TROUBLES:
                        raise
                else:
                    pending.register(channel, selectors.EVENT_READ, channel)
            until, left = time.monotonic() + wait, wait
            while pending.get_map() and left > 0:
                left = until - time.monotonic()
                for key, _ in pending.select(max(left, 0)):
                    with suppress(OSError):  # a refusal, which leaves the query unanswered
                        if not self._answered(key.data):
                            continue
                        codes.append(self._code)
                    pending.unregister(key.data)
        errors = list(filter(None, codes))
        return Sample(sent=SAMPLE, lost=SAMPLE - len(codes), errors=len(errors), code=errors[0] if errors else 0)

    def _ask(self, channel: socket.socket) -> None:
        channel.connect(self._server)
        head, tail = struct.pack("!5H", 0x0100, 1, 0, 0, 0), struct.pack("!BHH", 0, 1, 1)
        channel.send(self._identifier + head + self._question + tail)

    def _answered(self, channel: socket.socket) -> bool:
        try:
            reply = channel.recv(512)
        except BlockingIOError:  # the kernel found a bad checksum
            return False
        if is_reply := len(reply) >= 12 and reply.startswith(self._identifier) and reply[2] >= 0x80:
            self._code = reply[3] & 0x0F if self._is_name_known else 0
        return is_reply
