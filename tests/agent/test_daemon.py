"""The daemon as a process, on the lab's node and on a machine that is no node."""

import json
import re
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import psutil
import pytest

from lab.agent import Agent, check, reasons
from lab.control_plane.pki import Authority
from lab.faults import inject
from lab.host import Host
from lab.waiting import wait_until

STATE = "/var/lib/nodeagent/state.json"


def is_ok(report):
    return report["status"] == "ok"


def test_sigterm_ends_it_cleanly_and_memory_stays_small(node):
    node.pods.add(250, wired=False)
    with node.agent() as agent:
        agent.wait_for(lambda report: check(report, "pods")["detail"].startswith("251 pods"))
        agent.metrics()
        resident = psutil.Process(agent.pid).memory_info().rss
    assert agent.process.returncode == 0
    assert [line for line in agent.output.splitlines() if " INFO " not in line] == []
    assert resident < 58 << 20


def test_a_restart_during_an_outage_keeps_the_node_and_the_history(node):
    with node.agent() as agent:
        agent.wait_for(is_ok)
        with inject(node, "mp0-down"):
            agent.wait_for(lambda report: "ManagementPortDown" in reasons(report))
        agent.wait_for(is_ok)
    assert agent.output.count("ManagementPortDown appeared") == agent.output.count("ManagementPortDown cleared") == 1
    with inject(node, "mp0-wrong-mac"), inject(node, "api-firewalled"), node.agent() as agent:
        finding = agent.report()["findings"][0]
        assert finding["reason"] == "ManagementPortMACMismatch"
        assert finding["evidence"]["node_last_confirmed"].endswith(" s ago")
        assert "ManagementPortDown cleared" in agent.get("/history").text


def test_a_one_shot_reads_the_state_and_never_writes(node):
    assert node.diagnose().returncode == 0
    assert not node.path(STATE).parent.exists()
    with node.agent() as agent:
        agent.wait_for(is_ok)
    stored = node.path(STATE).read_bytes()
    with inject(node, "node-recreated-unchanged"):
        assert reasons(json.loads(node.diagnose("-o", "json").stdout)) == ["NodeRecreated"]
    assert node.path(STATE).read_bytes() == stored


def test_an_unwritable_state_folder_costs_one_warning(node):
    with node.agent("--state-dir", "/proc/none") as agent:
        agent.wait_for(is_ok)
    assert (agent.output.count("WARNING"), agent.process.returncode) == (1, 0)


@contextmanager
def counting_vip_connections(node):
    rule = "ip daddr 172.30.0.1 tcp flags syn counter"
    node.run("nft", f"table ip count {{ chain out {{ type filter hook output priority 0; {rule}; }}; }}")
    yield lambda: int(re.search(r"packets (\d+)", node.run("nft", "list table ip count").stdout)[1])
    node.run("nft", "delete table ip count")


def test_callers_share_one_look(node):
    with node.agent("--interval", "1h", "--probe-timeout", "10s") as agent, ThreadPoolExecutor(10) as callers:
        agent.wait_for(is_ok)
        time.sleep(1)
        with counting_vip_connections(node) as connections:
            began = time.monotonic()
            assert set(callers.map(lambda _: agent.report()["status"], range(100))) == {"ok"}
            assert 1 <= connections() <= time.monotonic() - began + 2


def test_with_no_privilege_it_says_what_to_grant(node):
    node.path("/var/log/openvswitch").chmod(0o750)
    node.run("chown", "-R", "1:1", "/var/log/openvswitch", "/run/openvswitch")
    try:
        result = node.run("setpriv", "--bounding-set=-all", "nodeagent", "diagnose", "-o", "json", check=False)
    finally:
        node.run("chown", "-R", "0:0", "/var/log/openvswitch", "/run/openvswitch")
    report = json.loads(result.stdout)
    assert (result.returncode, report["findings"]) == (3, [])
    assert "CAP_NET_RAW" in check(report, "router")["detail"]
    assert "DAC_" in check(report, "ovs_log")["detail"]
    assert "DAC_" in check(report, "ovsdb_server")["detail"]


@pytest.fixture
def laptop():
    """A machine with a default route, and the empty folders that an uninstalled package leaves."""
    with closing(Host("laptop")) as host:
        host.sysctl({"ipv6/conf/default/disable_ipv6": 1})
        host.ip("link add wifi up type veth peer name air", "link set air up", "address add 192.0.2.9/24 dev wifi")
        host.ip("route add default via 192.0.2.1")
        host.run("mkdir", "/run/openvswitch", "/var/log/openvswitch", "/var/lib/kubelet")
        yield host


def packets_sent(host):
    [line] = [line for line in Path(f"/proc/{host.pid}/net/dev").read_text().splitlines() if "wifi:" in line]
    return int(line.split()[10])


def test_off_a_cluster_it_sends_nothing(laptop):
    result = laptop.run("nodeagent", "diagnose", check=False)
    assert (result.returncode, packets_sent(laptop)) == (3, 0)
    assert "this is not an OVN-Kubernetes node" in result.stdout
    asked = laptop.run("nodeagent", "diagnose", "--service-vip", "192.0.2.77:443", check=False)
    assert "ServiceVIPUnreachable" in asked.stdout
    assert packets_sent(laptop) > 0


def test_ovs_alone_is_no_sign_of_a_node_and_ovnkube_is(laptop):
    laptop.write("/var/log/openvswitch/ovs-vswitchd.log", "")
    laptop.write("/run/openvswitch/db.sock", "")
    assert (laptop.run("nodeagent", "diagnose", check=False).returncode, packets_sent(laptop)) == (3, 0)
    laptop.write("/var/log/ovn-kubernetes/ovnkube.log", "")
    laptop.run("nodeagent", "diagnose", "--probe-timeout", "100ms", check=False)
    assert packets_sent(laptop) > 0


KUBECONFIG = """
current-context: c
contexts: [{name: c, context: {cluster: c, user: c}}]
clusters: [{name: c, cluster: {server: "https://192.0.2.50:6443"}}]
users: [{name: c, user: {token: t}}]
"""


def test_a_workstation_with_credentials_and_ovs_is_not_the_node(laptop):
    laptop.write("/run/kubeconfig", KUBECONFIG)
    asked = ("--kubeconfig", "/run/kubeconfig", "--node-name", "w2")
    assert laptop.run("nodeagent", "diagnose", *asked[:2], check=False).returncode == 3
    laptop.write("/var/log/openvswitch/ovs-vswitchd.log", "")
    for more in ((), ("--service-vip", "192.0.2.77:443")):
        result = laptop.run("nodeagent", "diagnose", *asked, *more, check=False)
        assert result.returncode == 3 and "diagnose --node NAME" in " ".join(result.stdout.split())
    with Agent(laptop, asked, None, 9068) as agent:
        assert agent.report()["status"] == "unknown"
    assert packets_sent(laptop) == 0


def test_a_node_is_told_by_its_kubelet_even_with_no_mp0_and_no_ovs(laptop, tmp_path):
    authority = Authority(tmp_path)
    pair = authority.issue("kubelet", "/O=system:nodes/CN=system:node:w2")
    user = {"client-certificate": str(pair.certificate), "client-key": str(pair.key)}
    laptop.write("/var/lib/kubelet/kubeconfig", authority.kubeconfig("https://192.0.2.50:6443", user))
    assert laptop.run("nodeagent", "diagnose", "--node-name", "w1", check=False).returncode == 3
    assert packets_sent(laptop) == 0
    laptop.run("nodeagent", "diagnose", "--node-name", "w2", "--probe-timeout", "100ms", check=False)
    assert packets_sent(laptop) > 0


def test_the_daemon_stays_home_until_the_machine_becomes_a_node(laptop):
    with Agent(laptop, ("--interval", "100ms"), None, 9068) as agent:
        assert (agent.report()["status"], agent.get("/healthz").status) == ("unknown", 200)
        first = agent.metrics()["nodeagent_last_run_timestamp_seconds"]
        wait_until(lambda: agent.metrics()["nodeagent_last_run_timestamp_seconds"] > first + 1, "more looks")
        assert packets_sent(laptop) == 0
        laptop.ip("link add ovn-k8s-mp0 type bridge")
        agent.wait_for(lambda report: "ManagementPortDown" in reasons(report))
