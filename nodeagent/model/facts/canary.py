"""What the canary found from the pod network."""

from nodeagent.model.facts.fact import Value
from nodeagent.model.facts.network import Loss
from nodeagent.model.facts.probes import Probe


class CanaryPod(Value, frozen=True):
    namespace: str
    name: str
    uid: str
    addresses: tuple[str, ...]

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def iface_id(self) -> str:
        return f"{self.namespace}_{self.name}"


class DnsFailures(Value, frozen=True):
    """Of a name server that replies, but not well."""

    target: str
    loss: Loss | None = None  # that has lasted: queries with no answer in time, or with an error
    error: str | None = None  # such as SERVFAIL, where every answer was an error


class Canary(Value, frozen=True):
    """Each probe that failed here did so in two rounds."""

    pod: CanaryPod
    reach: tuple[Probe, ...]  # from the host through mp0, to each of its addresses
    vip: Probe | None = None  # None: the canary gave no usable answer
    dns: tuple[Probe, ...] = ()
    not_tried: str | None = None  # why there is no answer
    silent: bool = False  # it should have given one, as opposed to starting or being of another version
    # As things stood when it probed. Either may have recovered since, before the canary was asked again.
    api_was_down: bool = False
    dns_had_no_backends: bool = False
    dns_refused: bool = False
    was_silent: bool = False  # the last connection that it took got no answer
    dns_failures: tuple[DnsFailures, ...] = ()
    outside_targets: int = 0  # how many it was given
    outside: tuple[Probe, ...] = ()  # of one that answers, or of all whose address it knows
    outside_from_host: tuple[Probe, ...] = ()  # only while all of those fail

    @property
    def outside_fails(self) -> bool:
        return bool(self.outside) and not any(probe.ok for probe in self.outside)

    @property
    def dns_fails(self) -> bool:
        """A pod's resolver goes on to the next name server, so one that answers is enough."""
        return bool(self.dns) and not any(probe.ok for probe in self.dns)
