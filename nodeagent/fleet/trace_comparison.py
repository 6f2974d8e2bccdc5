"""Holds what a trace found in OVN against the API."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from nodeagent.fleet.trace_objects import Objects, Pod, ServiceEnd
from nodeagent.kube.errors import NotFound
from nodeagent.model import topology
from nodeagent.model.addresses import Address, host_of, literal_address
from nodeagent.model.facts import INTEGRATION_BRIDGE, Trace
from nodeagent.model.text import listed
from nodeagent.ovn.services import Backends, backends, right_choices, still_serving
from nodeagent.trace.branches import ended, noted
from nodeagent.trace.policies import OtherEnd, why_allowed
from nodeagent.trace.request import PodName, Request, pod_name


class Way(NamedTuple):
    trace: Trace
    node: str  # where it ends


@dataclass
class Comparison:
    objects: Objects
    request: Request
    node: str  # where the packet starts, and a backend is chosen
    sender: Pod | None
    receiver: Pod | None = None
    _endpoints: Backends = field(default_factory=dict)

    async def with_backends(self, ways: Sequence[Way], end: ServiceEnd) -> list[Way]:
        service, family = end.service, self.request.destination.version
        slices = await self.objects.slices(service, mirrored=any(way.trace.network for way in ways))
        if not slices:
            note = f"OVN was not held against the API, which has no EndpointSlice of {service.metadata.key}."
            return [way._replace(trace=noted(way.trace, note)) for way in ways]
        serving = still_serving(end.port, slices)
        standing = [way for way in ways if way.trace.ending == "stale_flow" and way.trace.backend not in serving]
        ways = [way for way in ways if way.trace.ending != "stale_flow"]
        everywhere, local = (backends(service, end.port, slices, family, node) for node in (None, self.node))
        self._endpoints = everywhere | local
        is_external = str(self.request.destination) not in service.spec.cluster_ips
        # The host's packets may be balanced by the switch or by the router.
        places = (False,) if self.sender else (False, True)
        choices = [
            choice
            for on_router in places
            for choice in right_choices(service, everywhere, local, on_router=on_router, is_external=is_external)
        ]
        seen = {way.trace.backend for way in ways if way.trace.backend}
        # The gateway router has the host's masquerade address for an endpoint on this node's own.
        is_masked = any(topology.is_masquerade(ip) for ip in map(_address, seen) if ip)
        is_whole = not (is_masked or any(way.trace.has_more_branches for way in ways))
        lacking = min((sorted(choice.keys() - seen) for choice in choices), key=len)
        compared = []
        for trace, node in ways:
            ip = _address(trace.backend)
            if ip and trace.backend not in self._endpoints and not topology.is_masquerade(ip):
                words = f"goes to the backend {trace.backend}, which is no ready endpoint of {service.metadata.key}"
                trace = noted(ended(trace, "dropped", "stale_backend", words), self._stale_balancer(end))
            is_known = trace.ending == "no_backends" or (seen and service.spec.session_affinity == "None")
            if lacking and is_whole and is_known:
                trace = noted(trace, f"The API has {listed(lacking)} too, which OVN lacks.", self._stale_balancer(end))
            elif trace.ending == "no_backends":
                trace = noted(trace, f"The API has no ready endpoint for it either: look at {service.metadata.key}.")
            elif lacking and _passed_the_balancers(trace):  # it may be another network's Service, which is no fault
                trace = noted(trace, f"The API has endpoints for it. `nodeagent audit` shows what {node} lacks.")
            compared.append(Way(trace, node))
        return [*compared, *standing]

    def _stale_balancer(self, end: ServiceEnd) -> str:
        return _stale(f"Service {end.service.metadata.key}", self.node)

    async def with_policy(self, way: Way) -> Way:
        trace, policy, seen = way.trace, way.trace.policy, way.trace.last_seen
        if not (trace.ending == "policy" and policy and policy.kind == "NetworkPolicy" and seen):
            return way
        source, destination = literal_address(seen.source), _address(seen.destination)
        port = seen.destination.rpartition(":")[2]
        if not (source and destination and port.isdecimal()):
            return way
        # A pod is the other end only by its address on its primary network: not after SNAT, nor on another network.
        sender = _if_at(self.sender, source)
        receiver = _if_at(await self._pod_at(trace), destination)
        own, other, ip = (
            (receiver, sender, source) if policy.direction == "Ingress" else (sender, receiver, destination)
        )
        if own is None or own.metadata.namespace != policy.namespace or policy.direction not in ("Ingress", "Egress"):
            return way
        labels = await self.objects.namespace_labels(other.metadata.namespace) if other else {}
        policies = await self.objects.policies(policy.namespace)
        end = OtherEnd(ip, other.metadata if other else None, labels)
        if why := why_allowed(policies, own.metadata, policy.direction, end, trace.protocol, int(port)):
            return way._replace(trace=noted(trace, f"In the API, {why}.", _stale("the NetworkPolicies", way.node)))
        return way

    async def _pod_at(self, trace: Trace) -> Pod | None:
        endpoint = self._endpoints.get(trace.backend)
        name = pod_name(trace.last_seen.pod) if trace.last_seen else None
        if not name and endpoint and (target := endpoint.target_ref) and target.kind == "Pod":
            name = PodName(target.namespace, target.name)
        with suppress(NotFound):
            return await self.objects.pod(name) if name else self.receiver
        return None


def _passed_the_balancers(trace: Trace) -> bool:
    is_past_ovn = trace.flow is not None and trace.flow.bridge != INTEGRATION_BRIDGE
    return not trace.backend and (is_past_ovn or trace.ending == "untranslated")


def _if_at(pod: Pod | None, ip: Address) -> Pod | None:
    return pod if pod and not pod.spec.host_network and ip in pod.addresses() else None


def _address(host_port: str) -> Address | None:
    return literal_address(host_of(host_port))


def _stale(what: str, node: str) -> str:
    return f"OVN's copy of {what} on {node} is stale. If it still is in a minute, restart that node's ovnkube-node pod."
