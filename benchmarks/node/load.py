"""What the agent costs the OVS and OVN daemons of a large node."""

import itertools
import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

from benchmarks.node.bulk import transact
from benchmarks.node.footprint import USUAL_PODS, Scraped, add_pods, idle
from benchmarks.node.large_node import NETWORKS, PEERS, denied_packet, large_lab, service
from benchmarks.node.main_threads import watch
from benchmarks.node.measuring import Figure, finding_stands, resident_mib, seconds_taken, start_agent
from benchmarks.node.networks import network_names
from benchmarks.node.peers import join, made_up_peer
from lab.agent import Agent
from lab.cluster import Lab
from lab.faults import FAULTS, inject
from lab.node import Node
from lab.node.logical import CLUSTER_ROUTER
from lab.waiting import wait_until

MOST_SHARE, LONGEST_HOLD = 0.03, 0.25
CALLERS = 12
# Those that make the most traces, or the costliest.
USUAL_FAULTS = ("flow-loop", "resubmit-limit", "all-dark", "src-route-lost", "canary-policy", "node-recreated")
_SETTLING, _WITHOUT_AGENT, _MINUTE = 3, 10, 60
_BETWEEN_CALLS = 0.05
_SPINNING = 0.2  # of the time


def measure(faults: Sequence[str] = ()) -> Iterator[Figure]:
    """`faults` are measured in place of the usual cases. `all` stands for each that this lab can have."""
    with large_lab() as lab:
        if not faults:
            yield from measure_audits(lab)
            yield measure_one(lab)
            yield measure_one(lab, callers=True)
            yield measure_one(lab, "resubmit-limit", callers=True)
        if "all" in faults:
            faults = [name for name, fault in FAULTS.items() if fault.fits(lab.options)]
        for name in faults or USUAL_FAULTS:
            yield measure_one(lab, name)


def measure_audits(lab: Lab) -> Iterator[Figure]:
    """The second node is made a usual one, to compare with."""
    node, usual_node = lab.node, lab.nodes[1]
    add_pods(usual_node, USUAL_PODS)
    node.forget_history()  # so many changes at once overload ovn-controller, and it says so
    with start_agent(lab) as agent, usual_node.agent("--kubeconfig", lab.agent_kubeconfig) as usual_agent:
        took = seconds_taken(lambda: wait_until(lambda: _has_audited_all(agent), "the first audit", 300, interval=3))
        yield Figure(f"Large node, first audit of {NETWORKS + 1} networks", f"{took:.0f} s")
        own, usual = idle([Scraped(each.pid, 15, each.metrics) for each in (agent, usual_agent)], 2 * _MINUTE)
        ratio = own.millicores / usual.millicores
        result = f"{own.millicores:.2f} millicores, {ratio:.2f} times the usual node's"
        yield Figure("Large node, idle CPU", result, "twice", ratio <= 2)
        yield from _change_a_route(node, agent)
        mib = max(own.mib, resident_mib(agent.pid))
    node.forget_history()
    yield Figure("Large node, RSS", f"{mib:.1f} MiB", "62 MiB", mib <= 62)


def _has_audited_all(agent: Agent) -> bool:
    details = {check["name"]: check["detail"] for check in agent.report()["checks"]}
    return "compared" in details["peer_routes"] and not any(
        "its turn has not come" in text for text in details.values()
    )


def _change_a_route(node: Node, agent: Agent) -> Iterator[Figure]:
    """On the network whose turn comes last, just after a node's joining has changed them all."""
    prefixes = ["", *(f"{network}_" for network in sorted(network_names(NETWORKS)))]
    routes = node.run("ovn-nbctl", "get", "Logical_Router", prefixes[-1] + CLUSTER_ROUTER, "static_routes").stdout
    where = [["_uuid", "==", ["uuid", routes[1:].partition(",")[0]]]]

    def set_policy(policy: object) -> None:
        change = {"op": "update", "table": "Logical_Router_Static_Route", "where": where, "row": {"policy": policy}}
        transact(node, "nb", [change])

    join(node, [made_up_peer(PEERS - len(node.peers))], prefixes)
    set_policy("src-ip")
    took = seconds_taken(lambda: wait_until(lambda: finding_stands(agent, "PeerRouteStale"), "a finding", 300, 1))
    set_policy(["set", []])
    node.ovn.wait_for_flows()
    yield Figure("Large node, a route changed as a node joins", f"{took:.0f} s", "75 s", took <= 75)


def measure_one(lab: Lab, fault: str | None = None, *, callers: bool = False) -> Figure:
    """The agent starts when the fault has settled, so the minute has its first reading of each database too."""
    node = lab.node
    with ExitStack() as stack:
        if fault:
            stack.enter_context(inject(node, fault))
        time.sleep(_SETTLING)
        alone = watch(node, _WITHOUT_AGENT)
        watching = stack.enter_context(ThreadPoolExecutor(1)).submit(watch, node, _MINUTE)
        agent = stack.enter_context(start_agent(lab))
        statuses = stack.enter_context(_calling(agent, node)) if callers else None
        uses = watching.result()
        report = agent.report()
    node.forget_history()
    # Such as the userspace datapath, which spins while ovsdb-server is dead. The agent's part of that cannot be told.
    spinning = [name for name, use in alone.items() if use.share > _SPINNING]
    uses = {name: use for name, use in uses.items() if name in alone and name not in spinning}
    shares = {name: use.share - alone[name].share for name, use in uses.items()}
    busiest, held = max(shares, key=shares.__getitem__), max(uses, key=lambda name: uses[name].longest_hold)
    hold = uses[held].longest_hold
    verdict = report["findings"][0]["reason"] if report["findings"] else report["status"]
    result = f"{shares[busiest]:.1%} of {busiest}, {hold * 1000:.0f} ms of {held}; `{verdict}`"
    result += "".join(f"; not counting {name}, which is busy without the agent" for name in spinning)
    if statuses:
        result += f"; {statuses[200]} of {statuses.total()} calls answered"
    name = f"Large node, {f'`{fault}`' if fault else 'healthy'}" + f", {CALLERS} callers of `/trace`" * callers
    met = shares[busiest] <= MOST_SHARE and hold <= LONGEST_HOLD and bool(fault or verdict == "ok")
    return Figure(name, result, f"{MOST_SHARE:.0%}, {LONGEST_HOLD * 1000:.0f} ms", met)


@contextmanager
def _calling(agent: Agent, node: Node) -> Iterator[Counter[int]]:
    """Callers that heed no `Retry-After`. Gives the count of each HTTP status, which is whole at the end."""
    cluster, canary = node.plan.families[0].cluster, f"{node.canary.namespace}/{node.canary.name}"
    packets = [
        ("host", f"{cluster[9]}:8080"),  # in no node's subnet, and the packet that `resubmit-limit` is about
        (canary, service(node, 0)),
        denied_packet(node),
        ("host", node.plan.vip),
        (str(node.peers[0].check_target.addresses[0]), f"{node.check_target.addresses[0]}:8080"),
    ]
    statuses, done = Counter[int](), threading.Event()

    def call(first: int) -> list[int]:
        turns = itertools.islice(itertools.cycle(packets), first, None)
        asked = itertools.takewhile(lambda _: not done.wait(_BETWEEN_CALLS), turns)
        return [agent.get(f"/trace?source={source}&dest={dest}").status for source, dest in asked]

    with ThreadPoolExecutor(CALLERS) as threads:
        calls = threads.map(call, range(CALLERS))
        try:
            yield statuses
        finally:
            done.set()
        statuses.update(itertools.chain.from_iterable(calls))
