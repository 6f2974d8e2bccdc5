"""One look at the API's addresses: which of them to probe again, and which results are confirmed."""

from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from nodeagent.model.facts import Probe
from nodeagent.sources.probes.api_schedule import Plan, has_failed, is_stalled
from nodeagent.sources.probes.api_targets import Targets

# The VIP picks a server at random, so with some of them dead a few failures say nothing about this node.
# Only the connect is tried so often. As many handshakes from each node would swamp the servers that are left.
TRIES_PAST_DEAD_BACKENDS = 16


class Rounds:
    """A round probes its addresses at once, so that an outage that starts midway is not pinned on one path.

    A new failure counts only if the next round shows it too. One that is known needs no second round.
    """

    def __init__(self, targets: Targets, known: Mapping[str, Probe], plan: Plan) -> None:
        self.targets = targets
        self.plan = plan  # of the next round
        self.number = 0
        self.latest = dict(known)  # an address that a round leaves out keeps its last result
        self.is_confirmed = False
        self._confirmed = dict(known)

    @property
    def results(self) -> dict[str, Probe]:
        return self.latest | self._confirmed

    def tries(self, target: str) -> int:
        return TRIES_PAST_DEAD_BACKENDS if target in self.targets.vips and self._some_servers_fail() else 1

    def note(self, probes: Mapping[str, Probe]) -> None:
        before, had_many_tries = self.latest, self._some_servers_fail()
        self.latest = before | {
            target: _after_connect(probe, before.get(target)) if target in self.plan.connects else probe
            for target, probe in probes.items()
        }
        stalled = tuple(server for server in self.targets.backends if is_stalled(self.latest[server]))
        if stalled and self._some_servers_fail():
            vips = (vip for vip in self.targets.vips if is_stalled(self.latest[vip]))
            self.latest |= {vip: replace(self.latest[vip], stalled_servers=stalled) for vip in vips}
        failed = _failed(self.latest)
        new = failed - _failed(before)
        if self._some_servers_fail() and not had_many_tries:
            new |= failed.intersection(self.targets.vips)  # it may only have led to a dead server
        self._confirmed |= {target: probe for target, probe in self.latest.items() if target not in new}
        # An address that fails, or recovers before the others, is compared with all of them.
        recovered = _failed(before) - failed if failed and not self.number else set()
        self.is_confirmed = not (new or recovered)
        self.number += 1
        everything = frozenset(self.targets.all)
        needs_requests = _any_stalled(everything if recovered else new, before, self.latest)
        requests = everything if needs_requests else self.plan.requests & new
        self.plan = Plan(everything - requests, requests)

    def _some_servers_fail(self) -> bool:
        return 0 < len(_failed(self.latest).intersection(self.targets.backends)) < len(self.targets.backends)


def _failed(probes: Mapping[str, Probe]) -> set[str]:
    return {target for target, probe in probes.items() if has_failed(probe)}


def _any_stalled(targets: Iterable[str], *rounds: Mapping[str, Probe]) -> bool:
    return any(is_stalled(probes.get(target)) for target in targets for probes in rounds)


def _after_connect(probe: Probe, before: Probe | None) -> Probe:
    """A connection that opens says less than the last request did, and one that fails as before says nothing new."""
    if before is None or before.interface != probe.interface:
        return probe
    if probe.ok and (before.ok or is_stalled(before)):
        return replace(before, seconds=before.seconds | probe.seconds)
    return before if (probe.failed_phase, probe.rejected) == (before.failed_phase, before.rejected) else probe
