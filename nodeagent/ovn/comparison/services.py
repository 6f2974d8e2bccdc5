"""One node's load balancers and flows, against the Services."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator

from nodeagent.model.addresses import host_of, join_host_port
from nodeagent.model.facts.audits import Difference
from nodeagent.model.reasons import Reason
from nodeagent.model.text import listed, printable
from nodeagent.ovn.comparison.catalogue import Catalogue
from nodeagent.ovn.comparison.layout import Layout
from nodeagent.ovn.comparison.plan import Plan
from nodeagent.ovn.names import DEFAULT_NETWORK
from nodeagent.ovn.scan import Balancer, Flow, Stray, Vip

SETTLE = 15.0  # seconds that ovnkube gets to follow a change. It writes the bridge's flows again this often
_PLACES = {"switch": "the node's switch", "router": "the gateway router"}


def compare_balancers(
    catalogue: Catalogue,
    node: Layout,
    buckets: Iterable[int],
    balancers: Iterable[Balancer],
    is_known: Callable[[str], bool] = lambda _: True,
) -> Iterator[Difference]:
    """At most one for each Service. `balancers` are all that the node has in those buckets."""
    by_service: dict[str, list[Balancer]] = defaultdict(list)
    for row in balancers:
        by_service[row.service].append(row)
    keys = {key for bucket in buckets for key in catalogue.in_bucket.get(bucket, ())}
    for key in filter(is_known, sorted((keys | by_service.keys()) - catalogue.elsewhere)):
        rows = by_service.get(key, [])
        vips = [vip for row in rows for vip in row.vips]
        if key in catalogue.plans:
            found = next(_differences(catalogue.plans[key], node, vips), None)
        else:
            shown = listed(dict.fromkeys(map(_name, vips)))
            found = ("is gone or has no cluster IP, but still has a load balancer", "none", shown) if vips else None
        if found:
            yield _difference(key, *found, rows=tuple(row.uuid for row in rows))


def _differences(plan: Plan, node: Layout, vips: Collection[Vip]) -> Iterator[tuple[str, str, str]]:
    """Each as its problem, what was expected, and what is there."""
    held: dict[tuple[str, str], set[str]] = defaultdict(set)
    for vip in vips:
        held[vip.place, _name(vip)].add(vip.backends)
    for wanted in plan.vips(node):
        name, place, right = _name(wanted.vip), _PLACES[wanted.vip.place], wanted.vip.backends
        found = held.pop((wanted.vip.place, name), None)
        if found is None and wanted.is_required:
            lacks = f"the VIP {name}" if any(vip.place == wanted.vip.place for vip in vips) else "a load balancer"
            yield f"lacks {lacks} on {place}", _shown(right), f"no VIP {name}"
        for wrong in sorted((found or set()) - {right, *wanted.others}) if wanted.is_certain else ():
            has, needs = set(wrong.split(",")) - {""}, set(right.split(",")) - {""}
            parts = [f"has the stale backend {listed(sorted(has - needs))}"] if has - needs else []
            parts += [f"lacks the backend {listed(sorted(needs - has))}"] if needs - has else []
            yield f"{' and '.join(parts)} for {name} on {place}", _shown(right), _shown(wrong)
    # Templates have node ports even where those are off, and an old Node does not tell its masquerade range.
    is_unsure = not (node.has_node_ports and node.masquerade)
    unsure = {str(port.node_port) for port in plan.service.spec.ports} if is_unsure else set()
    for vip in vips:
        if (vip.place, _name(vip)) in held and vip.port not in unsure:
            yield f"has the VIP {_name(vip)} left over on {_PLACES[vip.place]}", "no such VIP", _shown(vip.backends)


def compare_strays(
    catalogue: Catalogue, node: Layout, strays: Iterable[Stray], is_known: Callable[[str], bool] = lambda _: True
) -> Iterator[Difference]:
    """Where the API is known, a backend that it lacks is found by the rows, and one that a user wrote is no fault."""
    for stray in strays:
        plan, host = catalogue.plans.get(stray.service), host_of(stray.backend)
        endpoints = plan.endpoints if plan and not plan.service.spec.publish_not_ready_addresses else ()
        is_a_ready_pod = any(
            host in each.addresses and each.conditions.ready and each.target_ref and each.node_name == node.name
            for each in endpoints
        )
        if is_a_ready_pod or not is_known(stray.service):
            problem = f"has the backend {stray.backend} in this node's subnet, where no port has that address"
            yield _difference(stray.service, problem, f"a port with {host}", "none")


def compare_flows(catalogue: Catalogue, node: Layout, flows: Collection[Flow]) -> Iterator[Difference]:
    allowed, held, told = catalogue.flows(node), set(flows), set[str]()
    for flow, key in allowed.items():
        if key and flow not in held and key not in told:
            told.add(key)
            what = f"{'replies from ' * flow.is_reply}{_flow_name(flow)}"
            yield _difference(key, f"lacks the gateway bridge's flow for {what}", "a flow of priority 110", "none")
    for flow in flows:
        if flow not in allowed and not flow.is_reply:
            problem = printable(f"has a flow left over for {_flow_name(flow)}, which no Service has")
            yield Difference(Reason.ServiceStaleInOVN, "The gateway bridge", problem, "none", "a flow of priority 110")


def _flow_name(flow: Flow) -> str:
    protocol = flow.protocol.removesuffix("6").upper()
    if flow.address:
        return f"{join_host_port(flow.address, flow.port)}/{protocol}"
    return f"node port {flow.port}/{protocol}{' over IPv6' * flow.protocol.endswith('6')}"


def _name(vip: Vip) -> str:
    return f"{join_host_port(vip.address, vip.port)}/{vip.protocol.upper()}"


def _shown(backends: str) -> str:
    return listed(backends.split(","), 8) or "no backend"


def _difference(key: str, problem: str, expected: str, actual: str, rows: tuple[str, ...] = ()) -> Difference:
    key = printable(key)
    namespace, _, name = key.partition("/")
    return Difference(
        Reason.ServiceStaleInOVN,
        f"Service {key}",
        printable(problem),
        printable(expected),
        printable(actual),
        evidence={"namespace": namespace, "service": name},
        network=DEFAULT_NETWORK,
        rows=rows,
    )


def service_of(difference: Difference) -> str | None:
    evidence = difference.evidence
    return f"{evidence['namespace']}/{evidence['service']}" if "service" in evidence else None
