"""What is kept of ovnkube's log: the CNI's errors, its trouble with addresses and flows, and why it last exited."""

import time
from collections import deque

from msgspec.structs import replace

from nodeagent.logs import ovnkube, ovnkube_errors
from nodeagent.logs.entries import Recovery
from nodeagent.logs.matching import lines_with
from nodeagent.logs.ovnkube_errors import GIVEN_UP_KINDS
from nodeagent.logs.tally import Events, Tally
from nodeagent.logs.times import leading_time
from nodeagent.model.facts import LogEvent
from nodeagent.model.tenants import NO_PRIMARY_NETWORK
from nodeagent.sources.logs.digests import CniDigest

MAX_EXITS = 100
ONE_EXIT = 2.0  # seconds within which fatal lines belong together
STOP_TAKES = 30.0  # the kubelet's patience. Errors within it are those of an orderly stop
MAX_TENANTS = 256

_MARKS = (*ovnkube.MARKS, ovnkube.STOPPING, ovnkube.READY, *ovnkube_errors.FOLLOWED_MARKS, NO_PRIMARY_NETWORK)
_LISTED_AGAIN = Recovery("", "", tuple(harm.kind for harm in ovnkube_errors.OUT_OF_SYNC))
_TAKEN_UP = Recovery("", "", GIVEN_UP_KINDS, subject="object")


class OvnkubeDigest(CniDigest):
    outlives_restarts = True

    def clear(self) -> None:
        super().clear()
        self._last_exit: LogEvent | None = None
        self._exits: deque[float] = deque(maxlen=MAX_EXITS)
        self._told_to_stop = 0.0
        self._lasting = Tally(self.window)
        self._tenants = Events(MAX_TENANTS)  # these outlast the window, as the pods' wait does

    def read(self, lines: str) -> None:
        super().read(lines)
        # A healthy ovnkube takes many objects up, so such lines are sought only where it may have given one up.
        has_given_up = " final attempt " in lines or any(map(self._lasting.faults.of_kind, GIVEN_UP_KINDS))
        for _, line in lines_with(lines, *_MARKS, *(ovnkube_errors.TAKEN_UP_MARKS if has_given_up else ())):
            now = time.time()
            when = leading_time(line, now) or now
            if message := ovnkube.recognise(line):
                self._take(message, when)
            elif error := ovnkube_errors.look_up(line, ovnkube_errors.FOLLOWED):
                self._lasting.add(*error, line.partition("] ")[2], when)
            elif error := ovnkube_errors.look_up(line, (ovnkube_errors.NO_TENANT_NETWORK,)):
                harm, said = error
                self._tenants.add(LogEvent(harm.kind, said["namespace"], 1, when, when, said["error"]), self.window)
            elif name := ovnkube_errors.taken_up(line):
                self._lasting.recover(_TAKEN_UP, {"object": name})
            elif ovnkube.STOPPING in line:
                self._told_to_stop = when
            elif ovnkube.READY in line:
                self._lasting.recover(_LISTED_AGAIN, {})
                self._last_exit = self._last_exit and replace(self._last_exit, healed=True)

    def events(self) -> tuple[LogEvent, ...]:
        """The last exit outlasts the window for as long as ovnkube has not come up again."""
        last, now = self._last_exit, time.time()
        recent = [when for when in self._exits if abs(now - when) < self.window]
        errors = (*super().events(), *self._unexpired(self._lasting.faults, but=GIVEN_UP_KINDS), *self._tenants)
        if last is None or (last.healed and not recent):
            return errors
        exits = replace(last, count=len(recent) or 1, first_seen=min(recent, default=last.last_seen))
        return (*errors, exits)

    def _take(self, message: ovnkube.Message, when: float) -> None:
        kind = message.trouble.kind
        if not message.fatal:
            self._events.add(LogEvent(kind, message.switch, 1, when, when, message.text), self.window)
        elif abs(when - self._told_to_stop) > STOP_TAKES:
            if not self._exits or abs(when - self._exits[-1]) > ONE_EXIT:
                self._exits.append(when)
            self._last_exit = LogEvent(ovnkube.FATAL, "", 1, when, when, message.text, {"kind": kind})
