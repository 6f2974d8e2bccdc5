"""OpenShift's PodNetworkConnectivityChecks: one pod's connections, tried each minute."""

from typing import NamedTuple

from nodeagent.kube.objects import Object, Time, Wire
from nodeagent.model.facts import Probe
from nodeagent.model.text import printable

SOURCE_NAMESPACE = "openshift-network-diagnostics"
_TO_POD_ON = "-to-network-check-target-"
_TO_VIP = "-to-kubernetes-default-service-"


class Connection(NamedTuple):
    name: str
    source_pod: str
    probe: Probe
    tried_at: float

    @property
    def is_to_vip(self) -> bool:
        return _TO_VIP in self.name

    @property
    def target_node(self) -> str:
        """Empty, or a word that names no node, where the target is not a node's pod."""
        return self.name.partition(_TO_POD_ON)[2]


class _Spec(Wire, frozen=True):
    source_pod: str = ""
    target_endpoint: str = ""


class _Attempt(Wire, frozen=True):
    time: Time
    message: str = ""


class _Status(Wire, frozen=True):
    successes: tuple[_Attempt, ...] | None = None
    failures: tuple[_Attempt, ...] | None = None


class CheckObject(Object, frozen=True):
    spec: _Spec = _Spec()
    status: _Status = _Status()

    def digest(self) -> Connection | None:
        """Like the agent's own probes, it has failed only when two tries in a row did."""
        passed_at = max((attempt.time.timestamp() for attempt in self.status.successes or ()), default=0.0)
        failures = [attempt for attempt in self.status.failures or () if attempt.time.timestamp() > passed_at]
        name, source, target = self.metadata.name, self.spec.source_pod, printable(self.spec.target_endpoint)
        if len(failures) < 2:
            return Connection(name, source, Probe(target), passed_at) if passed_at else None
        last = max(failures, key=lambda attempt: attempt.time)
        probe = Probe(target, "connect", printable(last.message.rpartition(": ")[2]))
        return Connection(name, source, probe, last.time.timestamp())
