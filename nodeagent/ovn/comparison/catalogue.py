"""The API's Services, and the digests that they should give on each node."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from nodeagent.ovn.audits.rows import family
from nodeagent.ovn.comparison.layout import Layout
from nodeagent.ovn.comparison.plan import Plan
from nodeagent.ovn.scan import BUCKETS, DIGEST_BITS, Flow, bucket_of, digest_of_flows, term_of, weight_of
from nodeagent.ovn.services import HEADLESS_LABEL, MIRRORED_SLICE_LABEL, SLICE_LABEL, EndpointSlice, Service

PRIMARY_NETWORK_LABEL = "k8s.ovn.org/primary-user-defined-network"  # on a Namespace
_STAND_INS = {4: "any.node", 6: "any:node"}  # for a node's address


class _Sums:
    """For all nodes of one kind, as if no endpoint were on them."""

    def __init__(self, kind: Layout) -> None:
        self._kind = kind
        self.fixed = [0] * BUCKETS
        self.by_address = {address: [0] * BUCKETS for address in kind.addresses}
        self.flows_digest = 0

    def add(self, plan: Plan, sign: int, *, has_rows: bool) -> None:
        key = plan.service.metadata.key
        self.flows_digest += sign * digest_of_flows(plan.flows(self._kind))
        for vip in (wanted.vip for wanted in plan.vips(self._kind) if has_rows):
            if vip.address in self.by_address:
                self.by_address[vip.address][bucket_of(key)] += sign * term_of(key, vip)
            else:
                self.fixed[bucket_of(key)] += sign * weight_of(vip.address) * term_of(key, vip)


class Catalogue:
    """A node's digests cost a pass through the buckets and through the Services that have an endpoint on it."""

    def __init__(self, nodes: Iterable[Layout], on_other_networks: Iterable[str] = ()) -> None:
        """`on_other_networks`: the namespaces that have a primary user-defined network."""
        self.plans: dict[str, Plan] = {}  # of the Services that ovnkube serves, on any network
        self.in_bucket: dict[int, set[str]] = defaultdict(set)
        self.elsewhere: set[str] = set()  # those of them that are on a user-defined network
        self.exposed: set[str] = set()  # those with a node port or an external address
        self._other_namespaces = set(on_other_networks)
        self._node_at = {ip: node.name for node in nodes for ip in (*node.addresses, *node.gateway_addresses)}
        self._services: dict[str, Service] = {}
        self._slices: dict[str, dict[str, EndpointSlice]] = defaultdict(dict)  # by Service, then by their own key
        self._service_of_slice: dict[str, str] = {}
        self._special_on: dict[str, set[str]] = defaultdict(set)  # by node
        self._sums: dict[Layout, _Sums] = {}
        self._unplanned: set[str] = set()

    def put(self, item: Service | EndpointSlice, *, is_gone: bool = False) -> set[str]:
        """Returns the Services that this changes."""
        key, changed = item.metadata.key, set[str]()
        if isinstance(item, Service):
            if self._services.pop(key, None) != (None if is_gone else item):
                changed.add(key)
            if not is_gone:
                self._services[key] = item
        else:
            labels, owner = item.metadata.labels, self._service_of_slice.pop(key, None)
            before = self._slices[owner].pop(key) if owner else None
            name = labels.get(SLICE_LABEL) or labels.get(MIRRORED_SLICE_LABEL)
            if name and not is_gone and HEADLESS_LABEL not in labels:
                self._service_of_slice[key] = f"{item.metadata.namespace}/{name}"
                self._slices[self._service_of_slice[key]][key] = item
            if is_gone or before != item:
                changed.update(filter(None, (owner, self._service_of_slice.get(key))))
        self._unplanned |= changed
        return changed

    def objects(self) -> list[Service | EndpointSlice]:
        return [*self._services.values(), *(each for slices in self._slices.values() for each in slices.values())]

    def settle(self) -> None:
        """To be called between `put` and any reading."""
        while self._unplanned:
            key = self._unplanned.pop()
            if plan := self.plans.pop(key, None):
                self._count(plan, -1)
            for members in (self.elsewhere, self.exposed, self.in_bucket[bucket_of(key)]):
                members.discard(key)
            if (service := self._services.get(key)) and service.has_balancers:
                self._admit(key, Plan(service, list(self._slices.get(key, {}).values())))

    def _admit(self, key: str, plan: Plan) -> None:
        self.plans[key], service = plan, plan.service
        is_mirrored = any(MIRRORED_SLICE_LABEL in each.metadata.labels for each in plan.slices)
        is_elsewhere = is_mirrored or service.metadata.namespace in self._other_namespaces
        (self.elsewhere if is_elsewhere else self.in_bucket[bucket_of(key)]).add(key)
        if service.external_addresses or any(port.node_port for port in service.spec.ports):
            self.exposed.add(key)
        self._count(plan, 1)

    def _count(self, plan: Plan, sign: int) -> None:
        key = plan.service.metadata.key
        for sums in self._sums.values():
            sums.add(plan, sign, has_rows=key not in self.elsewhere)
        for node in self._nodes_of(plan) if key not in self.elsewhere else ():
            (self._special_on[node].add if sign > 0 else self._special_on[node].discard)(key)

    def _nodes_of(self, plan: Plan) -> Iterator[str]:
        minds_the_node = plan.service.minds_the_node
        for endpoint in plan.endpoints:
            yield from (self._node_at[ip] for ip in endpoint.addresses if ip in self._node_at)
            if minds_the_node and endpoint.node_name:
                yield endpoint.node_name

    def _sums_for(self, node: Layout) -> _Sums:
        stand_ins = tuple(_STAND_INS[version] for version in sorted(set(map(family, node.addresses))))
        kind = Layout("", node.mode, node.has_node_ports, node.families, node.masquerade, stand_ins)
        if kind not in self._sums:
            self._sums[kind] = _Sums(kind)
            for key, plan in self.plans.items():
                self._sums[kind].add(plan, 1, has_rows=key not in self.elsewhere)
        return self._sums[kind]

    def digests(self, node: Layout) -> list[int]:
        sums = self._sums_for(node)
        totals = list(sums.fixed)
        for address in node.addresses:
            weight, terms = weight_of(address), sums.by_address[_STAND_INS[family(address)]]
            totals = [total + weight * term for total, term in zip(totals, terms, strict=True)]
        stranger = node._replace(name="", gateway_addresses=())
        for key in self._special_on.get(node.name, ()):
            totals[bucket_of(key)] += _total(self.plans[key], node) - _total(self.plans[key], stranger)
        return [total & DIGEST_BITS for total in totals]

    def flows_digest(self, node: Layout) -> int:
        return self._sums_for(node).flows_digest & DIGEST_BITS

    def flows(self, node: Layout) -> dict[Flow, str | None]:
        """Each that the node may have, with the Service that requires it."""
        found: dict[Flow, str | None] = {}
        for key in sorted(self.exposed):
            for flow, is_required in self.plans[key].flows(node).items():
                found[flow] = key if is_required and key not in self.elsewhere else found.get(flow)
        return found


def _total(plan: Plan, node: Layout) -> int:
    key = plan.service.metadata.key
    return sum(weight_of(wanted.vip.address) * term_of(key, wanted.vip) for wanted in plan.vips(node))
