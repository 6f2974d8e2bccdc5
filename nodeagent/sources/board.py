"""Where sources post their latest facts, for the agent and for each other."""

import logging
import time
from collections.abc import Callable, Iterable
from typing import Any, Generic, TypeVar

from msgspec.structs import astuple, replace

from nodeagent.model import facts
from nodeagent.model.facts import Fact, Facts, Probe
from nodeagent.model.text import duration

T = TypeVar("T")

log = logging.getLogger(__name__)


class Slot(Generic[T]):
    """One fact. Ages run on the monotonic clock, so setting the time cannot make an old value fresh."""

    def __init__(self, gist: Callable[[T], object] = lambda value: value) -> None:
        """`gist` leaves out what differs at every look, such as timings, so that it wakes nobody."""
        self.value: T | None = None
        self.problem: str | None = "no answer yet"
        self.settled = False  # its source has had a first try
        self._gist = gist
        self._hint: str | None = None
        self._absent = False
        self._confirmed_at = time.monotonic()
        self._valid_for: float | None = None
        self.listeners: list[Callable[[], None]] = []
        self._crashed: list[Callable[[], None]] = []
        self._announced: object = None

    def on_change(self, listener: Callable[[], None]) -> None:
        """The listener runs inside the source that made the change, so it may only take note.

        A source's listener is one of its own methods, which is how the manual's table of who wakes whom is made.
        """
        self.listeners.append(listener)

    def set(self, value: T, *, valid_for: float | None) -> None:
        """Post or confirm a value. It turns stale unless set again within `valid_for` seconds.

        None is for a value that events keep true, and whose source calls `fail` as soon as they stop.
        """
        self._confirmed_at = time.monotonic()
        self._valid_for = valid_for
        self._update(value, None, None, absent=False)

    def fail(self, problem: str, hint: str | None = None) -> None:
        """The source could not look. Any earlier value stays, as the last known one."""
        if self.problem is None and self._valid_for is None:
            self._confirmed_at = time.monotonic()
        self._update(self.value, problem, hint, absent=False)

    def mark_absent(self, why: str, hint: str | None = None) -> None:
        """There is no such thing on this node."""
        self._update(None, why, hint, absent=True)

    def recall(self, value: T, age: float) -> None:
        """Start from a value that an earlier run stored."""
        self.value = value
        self._confirmed_at = time.monotonic() - age

    def fact(self) -> Fact[T]:
        if self.value is None:
            return Fact(problem=self.problem, hint=self._hint, absent=self._absent)
        if self.problem is None and self._valid_for is None:
            return Fact(self.value)
        age = time.monotonic() - self._confirmed_at
        problem = self.problem
        if problem is None and self._valid_for is not None and age > self._valid_for:
            problem = f"no update for {duration(age)}"
        return Fact(self.value, round(age, 3), problem, self._hint)

    def _update(self, value: T | None, problem: str | None, hint: str | None, *, absent: bool) -> None:
        self.value, self.problem, self._hint, self._absent = value, problem, hint, absent
        self.settled = True
        state = (None if value is None else self._gist(value), problem)
        changed = state != self._announced
        self._announced = state
        if changed:
            for listener in self.listeners:
                self._tell(listener)

    def _tell(self, listener: Callable[[], None]) -> None:
        """One listener's fault must stop neither the source that posts nor the other listeners."""
        try:
            listener()
        except Exception:
            if listener not in self._crashed:
                self._crashed.append(listener)
                log.exception("The listener %s crashed, and missed a change", listener.__qualname__)


def _outcomes(probes: Iterable[Probe | None]) -> object:
    return [(probe.target, probe.failed_phase, probe.interface, probe.filtered) for probe in probes if probe]


def _canary_outcomes(canary: facts.Canary) -> object:
    probes = (*canary.reach, canary.vip, *canary.dns, *canary.outside, *canary.outside_from_host)
    return _outcomes(probes), replace(canary, reach=(), vip=None, dns=(), outside=(), outside_from_host=())


def _tunnel_states(tunnels: facts.Tunnels) -> object:
    """Which sound peers were asked changes in every round."""
    troubled = sorted(
        (peer for peer in tunnels.peers if not peer.answers or peer.drops_tcp or peer.largest or peer.loss),
        key=lambda peer: (peer.peer, peer.small.target),
    )
    states = [(p.peer, p.answers, p.drops_tcp, p.largest, bool(p.loss), p.ready, p.underlay, p.word) for p in troubled]
    return states, len(troubled) < len(tunnels.peers), tunnels.known, tunnels.other_nodes, tunnels.untried_families


class Board:
    """A slot for each field of `Facts`."""

    def __init__(self) -> None:
        self.kernel = Slot[facts.Kernel]()
        self.sysctls = Slot[facts.Sysctls](lambda s: (s.ipv4_forwarding, s.ipv6_forwarding, s.reverse_path_filter))
        self.drops = Slot[facts.Drops](lambda drops: [bool(count and count.recent) for count in astuple(drops)])
        self.bonds = Slot[tuple[facts.Bond, ...]]()
        self.tunnel_intake = Slot[facts.TunnelIntake]()
        self.processes = Slot[facts.Processes](lambda table: [(p.pid, p.stopped) for p in table.running])

        self.api_paths = Slot[facts.ApiPaths](lambda paths: _outcomes(paths.all))
        self.routers = Slot[tuple[Probe, ...]](_outcomes)
        self.local_pod = Slot[tuple[Probe, ...]](_outcomes)
        self.canary_pod = Slot[facts.CanaryPod]()
        self.canary = Slot[facts.Canary](_canary_outcomes)
        self.readiness = Slot[facts.Readiness]()
        self.probe_counts = Slot[dict[str, facts.ProbeCount]](list)

        self.api_address = Slot[facts.ApiAddress]()
        self.api_session = Slot[facts.ApiSession]()
        self.api_revision = Slot[int]()
        self.node = Slot[facts.NodeLookup]()
        self.api_service = Slot[facts.ApiService]()
        self.tracked_objects = Slot[tuple[facts.TrackedObject, ...]]()
        self.pods = Slot[facts.Pods]()
        self.pod_events = Slot[tuple[facts.PodEvent, ...]]()

        self.vswitchd = Slot[facts.Daemon]()
        self.ovsdb_server = Slot[facts.Daemon]()
        self.ovn_controller = Slot[facts.Daemon]()
        self.switch = Slot[facts.Switch]()
        self.southbound = Slot[facts.Southbound]()

        self.vswitchd_log = Slot[facts.Log]()
        self.ovsdb_log = Slot[facts.Log]()
        self.ovn_controller_log = Slot[facts.Log]()
        self.ovnkube_log = Slot[facts.Log]()
        self.northbound_log = Slot[facts.Log]()
        self.southbound_log = Slot[facts.Log]()

        self.ovnkube = Slot[facts.Daemon]()
        self.multus = Slot[facts.Daemon]()
        self.northd = Slot[facts.Northd]()
        self.northbound_database = Slot[facts.OvnDatabase]()
        self.southbound_database = Slot[facts.OvnDatabase]()
        self.unplugged_veths = Slot[int]()

        self.traces = Slot[tuple[facts.ProbeTrace, ...]]()
        self.translations = Slot[facts.Translations]()
        self.networks = Slot[tuple[facts.OvnNetwork, ...]]()
        self.audits = Slot[dict[str, facts.Audited]]()
        self.peer_ends = Slot[dict[str, tuple[str, ...]]]()
        self.learnt_macs = Slot[tuple[facts.LearntMac, ...]]()
        self.host_networks = Slot[facts.HostNetworks]()
        self.silent_routers = Slot[tuple[Probe, ...]]()
        self.passes_elsewhere = Slot[tuple[str, ...]]()
        self.tunnels = Slot[facts.Tunnels](_tunnel_states)
        self.way_out = Slot[facts.WayOut]()
        self.api_wire = Slot[facts.ApiWire]()

        # These pass between sources, and are too large or too fleeting for a snapshot.
        self.api_round = Slot[facts.ApiRound]()
        self.peer_subnets = Slot[list[tuple[str, str]]]()  # a node's name, and one of its subnets
        self.peer_addresses = Slot[dict[str, str]]()  # each node's tunnel address

        self.slots: dict[str, Slot[Any]] = {name: getattr(self, name) for name in Facts.__struct_fields__}
        self._cluster_clock_lead: float | None = None  # over the monotonic clock

    def all_slots(self) -> dict[str, Slot[Any]]:
        """With those that are in no snapshot."""
        return {name: slot for name, slot in vars(self).items() if isinstance(slot, Slot)}

    def facts(self) -> Facts:
        return Facts(**{name: slot.fact() for name, slot in self.slots.items()})

    def set_cluster_time(self, timestamp: float) -> None:
        """Take the time from an API response. Ages of API objects go by it, as the node's clock may be wrong."""
        self._cluster_clock_lead = timestamp - time.monotonic()

    def cluster_time(self) -> float:
        return time.time() if self._cluster_clock_lead is None else time.monotonic() + self._cluster_clock_lead
