"""Three nodes, each with its agent and its canary: a fault marks the node that has it, and no other."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import pytest

from lab.agent import Agent, reasons
from lab.faults import FAULTS, inject
from lab.faults.fault import WITH_CANARY, WITH_PEERS
from tests.scenarios.reading import causes, finding

CLUSTER = WITH_PEERS | WITH_CANARY | {"api_servers": 2, "snat": "pod"}
CENTRAL = WITH_PEERS | {"central_databases": True}
LONGEST_WAIT = 120
# Enough for every probe to have failed and been tried again.
READINGS = 3
BAD = ("warning", "critical")


@contextmanager
def agents_of(lab, interval="2s"):
    with ExitStack() as stack:
        options = ("--interval", interval, "--log-window", "15s", "--kubeconfig", lab.agent_kubeconfig)
        agents = [stack.enter_context(node.agent(*options)) for node in lab.nodes]
        for agent in agents:
            agent.wait_until_informed()
        yield agents
        for agent in agents:
            agent.wait_for(lambda report: report["status"] == "ok" and not reasons(report), LONGEST_WAIT)


def is_not_marked(report):
    assert report["node_status"] not in BAD, (report["node"], report["findings"])
    return True


def readings(agents):
    """The next reports of all the agents, side by side."""
    with ThreadPoolExecutor(len(agents)) as threads:
        return [list(threads.map(Agent.wait_for_next_look, agents)) for _ in range(READINGS)]


def as_id(value):
    return value if isinstance(value, str) else "central" if value == CENTRAL else "interconnect"


@pytest.mark.parametrize(
    ("options", "fault"),
    [
        *((CLUSTER, fault) for fault in ("geneve-blocked", "underlay-narrow", "uplink-lossy", "even-path-dead")),
        (CENTRAL, "geneve-blocked"),
    ],
    ids=as_id,
)
def test_one_bad_port_marks_that_node_alone(labs, options, fault):
    lab = labs(**options)
    cause = FAULTS[fault].reason
    with agents_of(lab) as agents, inject(lab.node, fault):
        agents[0].wait_for(lambda report: causes(report) == (cause,), LONGEST_WAIT)
        for peer in agents[1:]:
            report = peer.wait_for(lambda report: is_not_marked(report) and reasons(report), LONGEST_WAIT)
            assert "w0" in finding(report, "PeerUnreachable")["summary"]
        for own, *others in readings(agents):
            assert (causes(own), own["node_status"] in BAD) == ((cause,), True)
            assert [report["status"] for report in others] == ["ok", "ok"]


def notes(agent, words):
    def has_them(report):
        return "PeerUnreachable" in reasons(report) and words in finding(report, "PeerUnreachable")["summary"]

    return agent.wait_for(lambda report: is_not_marked(report) and has_them(report), LONGEST_WAIT)


def test_a_peer_is_asked_whose_fault_it_is(labs):
    """The wait before that is 24 intervals."""
    lab = labs(**CLUSTER)
    with agents_of(lab, "0.5s") as agents:
        with inject(lab.node, "tunnel-tcp-spoilt"):
            report = agents[0].wait_for(lambda report: causes(report) == ("TunnelsDropTCP",))
            assert (report["status"], report["findings"][0]["evidence"]["driver"]) == ("critical", "veth")
            assert agents[0].metrics()['nodeagent_probe_success{probe="tunnel_tcp",target="ipv4"}'] == 0
            for peer in agents[1:]:
                notes(peer, "w0 answers pings but no TCP (it reports TunnelsDropTCP)")
        for agent in agents:
            agent.wait_for(lambda report: not reasons(report))
        with inject(lab.node, "peer-mp0-firewalled"):
            notes(agents[0], "this is its firewall")
        agents[0].wait_for(lambda report: not reasons(report))
        with inject(lab.node, "tunnels-split"):
            for agent, far in zip(agents, ("w1", "w0"), strict=False):
                report = agent.wait_for(lambda report: causes(report) == ("PeerTunnelDown",), LONGEST_WAIT)
                assert report["findings"][0]["evidence"]["peer_says"] == "no critical cause of its own"
                assert agent.metrics()[f'nodeagent_peer_unreachable{{path="tunnel",peer="{far}"}}'] == 1
            assert is_not_marked(agents[2].report())
            one_shot = lab.node.diagnose("--kubeconfig", lab.agent_kubeconfig)
            assert "PeerTunnelDown" in one_shot.stdout.splitlines()[0], one_shot.stdout


@pytest.mark.parametrize(
    ("fault", "status"),
    [
        ("other-namespace-policy", "ok"),
        ("canary-policy", "ok"),
        ("switch-lb-lost", "ok"),
        ("peer-off", "ok"),
        ("peers-firewalled", "ok"),
        ("dns-servers-stopped", None),
        ("api-server-stopped", None),
    ],
)
def test_what_is_no_fault_of_a_node_marks_none(labs, fault, status):
    lab = labs(**CLUSTER)
    noted = FAULTS[fault].reason
    with agents_of(lab) as agents, inject(lab.node, fault):
        running = agents[:-1] if fault == "peer-off" else agents
        if noted:
            running[0].wait_for(lambda report: is_not_marked(report) and noted in reasons(report), LONGEST_WAIT)
        for reports in readings(running):
            assert {report["node_status"] for report in reports} == {"ok"}, [report["findings"] for report in reports]
            assert status is None or {report["status"] for report in reports} == {status}


@pytest.mark.parametrize(
    ("options", "fault"),
    [(CLUSTER, "control-plane-stopped"), (CLUSTER, "control-plane-off"), (CENTRAL, "control-plane-stopped")],
    ids=as_id,
)
def test_a_control_plane_that_is_down_marks_no_node(labs, options, fault):
    lab = labs(**options)
    with agents_of(lab) as agents, inject(lab.node, fault):
        for agent in agents:
            agent.wait_for(
                lambda report: is_not_marked(report) and "APIServerUnreachable" in causes(report), LONGEST_WAIT
            )
        for reports in readings(agents):
            assert {report["node_status"] for report in reports} == {"ok"}, [report["findings"] for report in reports]
        assert lab.node.diagnose("-o", "npd", "--kubeconfig", lab.agent_kubeconfig).returncode == 0
