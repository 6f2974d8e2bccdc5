"""The backends that a Service should have in OVN, by the API's objects and ovnkube's rules.

Decode the API's JSON as `Service` and `EndpointSlice`. A backend is ADDRESS:PORT, as a load balancer's row has it.
"""

from collections import defaultdict
from collections.abc import Iterable

from msgspec import field

from nodeagent.model.addresses import join_host_port, literal_address
from nodeagent.ovn.objects import Metadata, Wire

# The label by which a slice names its Service. On a primary user-defined network, ovnkube goes by mirrored slices.
SLICE_LABEL, MIRRORED_SLICE_LABEL = "kubernetes.io/service-name", "k8s.ovn.org/service-name"
HEADLESS_LABEL = "service.kubernetes.io/headless"  # ovnkube does not watch what has it
_OTHER_PROXY = "service.kubernetes.io/service-proxy-name"
_FALLS_BACK = "traffic-policy.network.alpha.openshift.io/local-with-fallback"
_PREFERS_LOCAL = "openshift-dns/dns-default"


class ServicePort(Wire, frozen=True):
    """Also a slice's, whose `port` is the target port."""

    name: str | None = None
    protocol: str = "TCP"
    port: int | None = None
    node_port: int = 0


class ServiceSpec(Wire, frozen=True):
    cluster_ips: tuple[str, ...] = field(default=(), name="clusterIPs")
    external_ips: tuple[str, ...] = field(default=(), name="externalIPs")
    ports: tuple[ServicePort, ...] = ()
    internal_traffic_policy: str = "Cluster"
    external_traffic_policy: str = "Cluster"
    publish_not_ready_addresses: bool = False
    session_affinity: str = "None"


class _Ingress(Wire, frozen=True):
    ip: str = ""


class _Balancer(Wire, frozen=True):
    ingress: tuple[_Ingress, ...] = ()


class _Status(Wire, frozen=True):
    load_balancer: _Balancer = _Balancer()


class Service(Wire, frozen=True):
    metadata: Metadata
    spec: ServiceSpec = ServiceSpec()
    status: _Status = _Status()

    @property
    def has_balancers(self) -> bool:
        """Not a headless or ExternalName Service, nor another proxy's."""
        is_watched = self.metadata.labels.keys().isdisjoint((_OTHER_PROXY, HEADLESS_LABEL))
        return is_watched and any(map(literal_address, self.spec.cluster_ips))

    @property
    def minds_the_node(self) -> bool:
        """Whether some VIP's backends depend on which endpoints are local."""
        policies = self.spec.internal_traffic_policy, self.spec.external_traffic_policy
        return "Local" in policies or self.metadata.key == _PREFERS_LOCAL

    @property
    def external_addresses(self) -> tuple[str, ...]:
        return (*(each.ip for each in self.status.load_balancer.ingress if each.ip), *self.spec.external_ips)


class _Conditions(Wire, frozen=True):
    ready: bool | None = None
    serving: bool | None = None
    terminating: bool | None = None


class Target(Wire, frozen=True):
    kind: str = ""
    namespace: str = ""
    name: str = ""


class Endpoint(Wire, frozen=True):
    addresses: tuple[str, ...] = ()
    conditions: _Conditions = _Conditions()
    node_name: str | None = None
    target_ref: Target | None = None


class EndpointSlice(Wire, frozen=True):
    metadata: Metadata
    endpoints: tuple[Endpoint, ...] | None = None
    ports: tuple[ServicePort, ...] | None = None


Backends = dict[str, Endpoint]


def backends(
    service: Service, port: ServicePort, slices: Iterable[EndpointSlice], family: int, node: str | None = None
) -> Backends:
    """Of the whole cluster, or chosen among one node's endpoints alone."""
    return {
        join_host_port(ip, number): endpoint
        for number, endpoints in _by_target(port, slices, node).items()
        for endpoint in _eligible(service, endpoints)
        for ip in map(literal_address, endpoint.addresses)
        if ip and ip.version == family
    }


def still_serving(port: ServicePort, slices: Iterable[EndpointSlice]) -> set[str]:
    """With those that are shutting down. They get no new flow, but ovnkube leaves them their old ones."""
    return {
        join_host_port(ip, number)
        for number, endpoints in _by_target(port, slices, None).items()
        for endpoint in endpoints
        if endpoint.conditions.serving or endpoint.conditions.ready is not False
        for ip in filter(None, map(literal_address, endpoint.addresses))
    }


def _by_target(port: ServicePort, slices: Iterable[EndpointSlice], node: str | None) -> dict[int, list[Endpoint]]:
    """A rolling update can have two target ports."""
    by_target: dict[int, list[Endpoint]] = defaultdict(list)
    for each in slices:
        for target in each.ports or ():
            if target.port and (target.name or "", target.protocol) == (port.name or "", port.protocol):
                by_target[target.port] += (one for one in each.endpoints or () if node in (None, one.node_name))
    return by_target


def _eligible(service: Service, endpoints: list[Endpoint]) -> list[Endpoint]:
    if service.spec.publish_not_ready_addresses:
        return endpoints
    ready = [each for each in endpoints if each.conditions.ready is not False]
    return ready or [each for each in endpoints if each.conditions.serving and each.conditions.terminating]


def right_choices(
    service: Service, everywhere: Backends, local: Backends, *, on_router: bool, is_external: bool
) -> tuple[Backends, ...]:
    """Each set that one VIP may have on a node's switch or gateway router. OpenShift's differs from upstream's.

    `is_external`: a node port or an external address. On the router, the node's own address is written as the host's
    masquerade address, which is left to the caller.
    """
    spec = service.spec
    if is_external:
        if on_router and spec.external_traffic_policy == "Local":
            return (local, everywhere) if not local and _FALLS_BACK in service.metadata.annotations else (local,)
        return (everywhere,)
    if on_router:
        return (everywhere,)
    if spec.internal_traffic_policy == "Local":
        return (local,)
    return (local, everywhere) if local and service.metadata.key == _PREFERS_LOCAL else (everywhere,)
