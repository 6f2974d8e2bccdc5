"""OVN's databases, the node's start, the kernel, IPsec and clients, each beside a healthy look-alike."""

import pytest

from tests.logs.messages import line
from tests.logs.saved import calm, journal, judged, klog
from tests.made_up import NOW, story

HEADING = "NAME   READY   STATUS   RESTARTS   AGE\n"
DATABASE, BRIDGE = "OVNDatabaseDown", "GatewayBridgeMissing critical"
VIP, DNS = "ServiceVIPUnreachable", "ClusterDNSUnreachable"


def raft(message, *times):
    return "".join(line(f"raft|INFO|{message}", NOW + at) for at in times)


def script(*texts):
    return "".join(journal("configure-ovs.sh", text, at) for at, text in enumerate(texts))


def pluto(text, *times):
    return "".join(journal("pluto", f'"ovn-7a1b2c-0-in-1" #{at + 1}: {text}', at) for at in times)


def client(text, times=(0,)):
    return "".join(klog(text, at) for at in times)


ELECTION = raft("term 9: 1310 ms timeout expired, starting election", *range(0, 80, 10))
NO_SOCKET = "ovn-nbctl: unix:/var/run/ovn/ovnnb_db.sock: database connection failed (No such file or directory)"
NOT_UP = "Error: Connection activation failed: No suitable device found"
REFUSED = pluto("IKE SA authentication request rejected by peer: AUTHENTICATION_FAILED", 0, 70, 140)
QUERY = "lookup {} on {}:53: read udp 10.128.2.9:40112->{}:53: i/o timeout"
URLLIB = "HTTPSConnectionPool(host='172.30.0.1', port=443): "

# The finding, a text that shows it, and a close one that does not.
CASES = {
    "a member of another cluster": (
        f"{DATABASE} warning",
        raft("tcp:198.51.100.9:41000: syntax error: Parsing raft hello RPC failed: wrong cluster 1a2b", 0, 20, 40),
        raft("tcp:198.51.100.9:41000: learned cluster ID 1a2b", 0, 20, 40),
    ),
    "no leader": (f"{DATABASE} warning", ELECTION, ELECTION + raft("server 1a2b is leader for term 10", 81)),
    "a damaged file": (
        f"{DATABASE} critical",
        "ovsdb-server: I/O error: /etc/ovn/ovnsb_db.db: error reading 400 bytes starting at offset 9 (End of file)\n",
        "ovsdb-tool: /etc/ovn/ovnsb_db.db: not a clustered database\n",
    ),
    "a full disk": (
        f"{DATABASE} warning",
        line("ovsdb_server|ERR|I/O error: /etc/ovn/ovnnb_db.db: write failed (No space left on device)", NOW),
        line("ovsdb_server|INFO|compacting /etc/ovn/ovnnb_db.db: by user request", NOW),
    ),
    "no socket": (f"{DATABASE} warning", client(NO_SOCKET, (0, 40, 80)), client(NO_SOCKET, (0, 1, 2)) + calm(70)),
    "the script's status": (BRIDGE, script("+ handle_exit", "+ e=10"), script("+ e=10", "+ e=0")),
    "the script's own words": (
        BRIDGE,
        "ERROR: configure-ovs exited with error: 1\n",
        script("+ trap handle_exit EXIT"),
    ),
    "every attempt": (
        "GatewayBridgeMissing warning",
        script(*[NOT_UP] * 10),
        script(NOT_UP, NOT_UP, "Brought up connection br-ex successfully"),
    ),
    "no route": (
        "DefaultRouteMissing warning",
        journal("kubelet", "dial tcp 203.0.113.4:6443: connect: network is unreachable"),
        journal("crio", "dial tcp [2001:db8::4]:443: connect: network is unreachable"),
    ),
    "the API's name": (
        "APIServerNameUnresolved warning",
        client("dial tcp: lookup api-int.shop.example.com on 198.51.100.2:53: no such host", (0, 20, 40)),
        client("dial tcp: lookup www.example.com on 198.51.100.2:53: no such host", (0, 20, 40)),
    ),
    "conntrack": (
        "ConntrackFull warning",
        "[ 9120.000211] nf_conntrack: nf_conntrack: table full, dropping packet\n",
        "[ 9120.000211] nf_conntrack: table full, dropping packet\n[12000.000000] eth0: renamed\n",
    ),
    "the neighbour table": (
        "NeighbourTableFull warning",
        journal("kernel", "neighbour: arp_cache: neighbor table overflow!"),
        "[ 9120.000211] neighbour: arp_cache: neighbor table overflow!\n[12000.000000] eth0: renamed\n",
    ),
    "out of memory": (
        "OVSCrashed warning",
        journal("kernel", "Out of memory: Killed process 1410 (ovs-vswitchd) total-vm:9100kB"),
        journal("kernel", "Memory cgroup out of memory: Killed process 1410 (java) total-vm:9100kB"),
    ),
    "a segfault": (
        "OVNNorthdDown warning",
        journal("kernel", "ovn-northd[2210]: segfault at 8 ip 000055 sp 00007f error 4"),
        journal("kernel", "cart[2210]: segfault at 8 ip 000055 sp 00007f error 4"),
    ),
    "the IPsec pod": (
        "IPsecFailing critical",
        f"{HEADING}ovn-ipsec-containerized-b7k2p   0/1   Init:Error   4   9m\n",
        f"{HEADING}ovn-ipsec-host-b7k2p   2/2   Running   4   9m\n",
    ),
    "its container": (
        "IPsecFailing critical",
        client("back-off 5m0s restarting failed container=ovn-ipsec pod=ovn-ipsec-host-b7k2p_ovn(7)"),
        client("back-off 10s restarting failed container=ovn-ipsec pod=ovn-ipsec-host-b7k2p_ovn(7)"),
    ),
    "Libreswan": (
        "IPsecFailing critical",
        journal("systemd", "ipsec.service: Failed with result 'core-dump'."),
        journal("systemd", "ipsec.service: Failed with result 'core-dump'.")
        + journal("systemd", "Started Internet Key Exchange (IKE) Protocol Daemon for IPsec.", 2),
    ),
    "keys refused": ("IPsecFailing warning", REFUSED, REFUSED + pluto("initiator established Child SA using #2", 150)),
    "Go gives up connecting": (
        f"{VIP} critical",
        client('Get "https://[fd02::1]/api": net/http: request canceled while waiting for connection (Client.Timeout'),
        client('Get "https://172.30.0.1:443/api": net/http: request canceled (Client.Timeout exceeded while awaiting'),
    ),
    "Python": (
        f"{VIP} critical",
        f"{URLLIB}Max retries exceeded with url: /api (Caused by NewConnectionError('[Errno 113] No route to host'))",
        f"{URLLIB}Read timed out. (read timeout=5)",
    ),
    "curl": (
        f"{VIP} critical",
        "curl: (28) Failed to connect to 172.30.0.1 port 443 after 5001 ms: Timeout was reached",
        "curl: (28) Failed to connect to 172.30.0.14 port 443 after 5001 ms: Timeout was reached",
    ),
    "Java": (
        f"{VIP} warning",
        "Connect to 10.96.0.1:443 [/10.96.0.1] failed: Connection refused",
        "Connect to 10.96.0.1:8443 [/10.96.0.1] failed: Connection refused",
    ),
    "Node.js": (
        f"{VIP} critical",
        "Error: connect ETIMEDOUT 172.30.0.1:443",
        "connect ETIMEDOUT 172.30.9.1:443",
    ),
    "a name in the cluster": (
        f"{DNS} critical",
        client(QUERY.format("cart.shop.svc", *["172.30.0.10"] * 2), (0, 20, 40)),
        client(QUERY.format("www.example.com", *["172.30.0.10"] * 2), (0, 20, 40)),
    ),
    "one query": (
        f"{DNS} warning",
        client(QUERY.format("cart", *["[fd02::a]"] * 2)),
        client(QUERY.format("cart", *["198.51.100.10"] * 2)),
    ),
    "any name, refused": (
        f"{DNS} warning",
        client("lookup example.com on 10.96.0.10:53: read udp 10.9.0.4:401->10.96.0.10:53: read: connection refused"),
        client("lookup example.com on 10.96.0.10:53: no such host"),
    ),
    "dig": (
        f"{DNS} warning",
        ";; communications error to 172.30.0.10#53: timed out",
        ";; communications error to 192.0.2.10#53: timed out",
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_it_is_named_and_its_look_alike_is_not(tmp_path, name):
    expected, harmful, alike = CASES[name]
    assert story(judged(tmp_path, harmful)) == [expected]
    assert judged(tmp_path, alike).status in ("ok", "unknown")


def test_all_of_them_at_once_give_each_reason(tmp_path):
    verdict = judged(tmp_path, {f"{number}.log": case[1] for number, case in enumerate(CASES.values())})
    assert {finding.reason for finding in verdict.findings} == {case[0].split()[0] for case in CASES.values()}


@pytest.mark.parametrize(("table", "version"), [("arp_cache", 4), ("ndisc_cache", 6)])
def test_the_steps_name_the_setting_of_the_table_that_overflows(tmp_path, table, version):
    [finding] = judged(tmp_path, journal("kernel", f"neighbour: {table}: neighbor table overflow!")).findings
    assert f"sysctl net.ipv{version}.neigh.default.gc_thresh3" in finding.next_steps[0].command
