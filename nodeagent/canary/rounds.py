"""One round of probes at a time, and at most one a second, whoever asks."""

import json
import logging
import math
import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait

from nodeagent.canary import protocol
from nodeagent.canary.dns import DnsProbe
from nodeagent.canary.outside import OutsideProbe
from nodeagent.canary.probes import VipProbe
from nodeagent.canary.targets import Targets

log = logging.getLogger(__name__)


class Rounds:
    def __init__(self, targets: Targets) -> None:
        self._vip = VipProbe(targets.vip)
        self._dns = [DnsProbe(each, targets.name, is_name_known=targets.is_name_known) for each in targets.name_servers]
        self._outside, self._outside_targets = OutsideProbe(targets.outside), len(targets.outside)
        self._helpers = ThreadPoolExecutor(protocol.MAX_NAME_SERVERS + 1)
        self._turn = threading.Lock()
        self._began = self._ended = -math.inf
        self._answer: bytes | None = None
        self._failing: set[str] = set()

    def answer(self, question: protocol.Question) -> bytes | None:
        """Callers share a round in progress. None while the canary lacks the means to probe."""
        asked = time.monotonic()
        with self._turn:
            if asked > self._ended and asked >= self._began + protocol.PROBE_AT_MOST_EVERY:
                self._began = time.monotonic()
                try:
                    self._answer = json.dumps(self._round(question)).encode()
                except OSError as error:
                    if self._answer or self._ended < 0:
                        log.warning("Cannot probe: %s", error.strerror)
                    self._answer = None
                self._ended = time.monotonic()
            return self._answer

    def _round(self, question: protocol.Question) -> protocol.Answer:
        queries = [self._helpers.submit(probe.run, question.timeout) for probe in self._dns]
        outside = self._helpers.submit(self._outside.run, question.timeout) if self._outside_targets else None
        try:
            vip = self._vip.run(question)
        finally:
            wait(queries)
            beyond = outside.result() if outside else []
        dns = [query.result() for query in queries]
        self._log_changes([vip, *dns, *beyond])
        return protocol.Answer(
            protocol=protocol.VERSION,
            round=time.monotonic_ns() // 1000,
            vip=vip,
            dns=dns,
            outside=beyond,
            outside_targets=self._outside_targets,
        )

    def _log_changes(self, results: list[protocol.Result]) -> None:
        before, self._failing = self._failing, {result["target"] for result in results if result["failed_phase"]}
        for result in results:
            if result["target"] in before ^ self._failing:
                level = logging.WARNING if result["failed_phase"] else logging.INFO
                log.log(level, "%s: %s", result["target"], result["detail"])
