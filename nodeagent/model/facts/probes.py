"""What became of the packets that were sent."""

from typing import Literal

from nodeagent.model.facts.fact import Value

MAX_BACKENDS = 16

VipOrigin = Literal["option", "service", "routes", "default"]
Vantage = Literal["host", "pod"]
Phase = Literal["dns", "route", "connect", "tls", "http", "echo"]


class Probe(Value, frozen=True):
    target: str
    failed_phase: Phase | None = None
    detail: str = ""
    interface: str | None = None  # the one that the kernel chose
    seconds: dict[Phase, float] = {}
    vantage: Vantage = "host"  # whose network the packets left from
    rejected: bool = False  # it failed on an answer from the far end, such as a refusal, and not on silence
    stalled_servers: tuple[str, ...] = ()  # of a VIP that stalled: its servers that did too, while others answered
    filtered: bool = False  # the host itself dropped the ping, or its answer
    may_be_gone: bool = False  # it failed, at a pod that was known only from an old list

    @property
    def ok(self) -> bool:
        return self.failed_phase is None

    @property
    def stalled(self) -> bool:
        """The connection opened, and then the request failed."""
        return self.failed_phase in ("tls", "http")


class ProbeCount(Value, frozen=True):
    """Since the agent started, retries included."""

    attempts: int = 0
    failures: int = 0


class ApiPaths(Value, frozen=True):
    """The ways to the API, probed at the same moment so that they can be compared."""

    vips: tuple[Probe, ...]
    vip_origin: VipOrigin
    direct: Probe | None = None  # the configured address, where there is one
    backends: tuple[Probe, ...] = ()

    @property
    def all(self) -> list[Probe]:
        return [*self.vips, *self.servers]

    @property
    def servers(self) -> list[Probe]:
        """Those that do not go through a VIP."""
        return [probe for probe in (self.direct, *self.backends) if probe]


class ApiRound(Value, frozen=True):
    """One round of those probes, before any retry. It is for other sources, and in no snapshot."""

    vips: tuple[Probe, ...]
    beside_ovn: tuple[Probe, ...]  # the API's own address, and the servers'


class Readiness(Value, frozen=True):
    target: str
    failed_checks: tuple[str, ...] = ()
