"""The copy of the Open_vSwitch database, against a real ovsdb-server."""

import json
import random
import time
import tracemalloc
import uuid

from lab.node.ovs import transact
from lab.waiting import wait_until
from nodeagent.model import topology
from nodeagent.model.facts import Interface


def vsctl(host, *commands):
    transact(host, ["ovs-vsctl", "--no-wait"], commands)


def by_name(switch):
    return {interface.name: interface for interface in switch.interfaces}


def test_a_real_node(node, watch):
    switch = watch(node.path("/")).value("switch")
    assert switch.system_id == node.plan.chassis_id
    assert switch.southbound_remote == node.ovn.remote
    assert switch.physical_bridge == "br-ex"
    assert switch.bridges == ("br-ex", "br-int")
    pod, interfaces = node.check_target, by_name(switch)
    assert interfaces["eth0"].bridge == "br-ex"
    assert interfaces["ovn-k8s-mp0"] == Interface("ovn-k8s-mp0", "br-int", "internal", None, "k8s-w0", None, True)
    addresses = f"{pod.addresses[0]}/23"
    assert interfaces[pod.interface] == Interface(
        pod.interface, "br-int", "", None, pod.logical_port, pod.uid, True, ip_addresses=addresses
    )


def test_a_port_whose_device_is_missing_has_an_error_until_it_comes(node, watch):
    sources = watch(node.path("/"))
    node.ovs.vsctl(["add-port", "br-int", "late"])
    sources.value("switch", lambda switch: any("No such device" in (port.error or "") for port in switch.interfaces))
    node.ip("link add name late type veth")
    sources.value("switch", lambda switch: by_name(switch)["late"].error is None)
    node.ovs.vsctl(["del-port", "late"])
    node.ip("link delete dev late")
    sources.value("switch", lambda switch: "late" not in by_name(switch))


def test_the_physical_bridge_is_found_among_other_mappings(host, watch):
    sources = watch(host.path("/"))
    assert sources.value("switch").physical_bridge is None
    vsctl(host, ["set", "Open_vSwitch", ".", 'external_ids:ovn-bridge-mappings="exphysnet:br-ex1,physnet:breth0"'])
    sources.value("switch", lambda switch: switch.physical_bridge == "breth0")


def test_tunnel_addresses_may_be_a_list(host, watch):
    sources = watch(host.path("/"))
    vsctl(host, ["set", "Open_vSwitch", ".", 'external_ids:ovn-encap-ip="192.0.2.7, 2001:DB8::7,none,192.0.2.7"'])
    assert sources.value("switch", lambda switch: switch.encap_ips).encap_ips == ("192.0.2.7", "2001:db8::7")


def test_a_balance_slb_bond_is_found_behind_its_patch_port(host, watch):
    def uplinks(*names):
        sources.value("switch", lambda switch: [port.name for port in topology.uplinks(switch, "br-ex")] == list(names))

    sources = watch(host.path("/"))
    vsctl(
        host,
        ["add-br", "br-ex"],
        ["add-br", "br-phy"],
        ["add-bond", "br-phy", "ovs-bond", "eno1", "eno2", "bond_mode=balance-slb"],
        ["add-port", "br-ex", "to-phy"],
        ["set", "Interface", "to-phy", "type=patch", "options:peer=to-ex"],
        ["add-port", "br-phy", "to-ex"],
        ["set", "Interface", "to-ex", "type=patch", "options:peer=to-phy"],
        ["br-set-external-id", "br-ex", "bridge-uplink", "to-phy"],
    )
    uplinks("eno1", "eno2")
    vsctl(host, ["set", "Interface", "to-ex", "options:peer=elsewhere"])
    uplinks()


def test_the_conntrack_zones_show_whether_there_is_a_transit_switch(host, watch):
    sources = watch(host.path("/"))
    vsctl(host, ["br-set-external-id", "br-int", "ct-zone-ovn_cluster_router_dnat", "1"], ["add-br", "br-ex"])
    assert not sources.value("switch", lambda switch: "br-ex" in switch.bridges).lacks_transit_switch
    vsctl(host, ["set", "Open_vSwitch", ".", "external_ids:ovn-is-interconn=true"])
    sources.value("switch", lambda switch: switch.lacks_transit_switch)
    vsctl(host, ["br-set-external-id", "br-int", "ct-zone-transit_switch_dnat", "7"])
    sources.value("switch", lambda switch: not switch.lacks_transit_switch)


def test_when_a_port_came_is_kept_over_a_restart_of_the_database(host, watch):
    sources = watch(host.path("/"))
    sources.value("switch")
    before = time.time()
    vsctl(host, ["add-port", "br-int", "new"])
    first = sources.value("switch", lambda switch: "new" in by_name(switch))
    assert by_name(first)["br-int"].added_at is None
    assert before <= by_name(first)["new"].added_at <= time.time()
    host.database.kill()
    assert sources.problem("switch", "is not running").value == first
    host.database.start()
    assert sources.value("switch") == first


def test_columns_that_no_check_reads_cause_no_new_copy(host, watch):
    sources = watch(host.path("/"))
    first = sources.value("switch")
    vsctl(host, ["set", "Interface", "br-int", "statistics:rx_packets=7", "link_state=up"])
    sources.refresh()
    wait_until(lambda: not any(source.busy for source in sources.sources), "a look")
    assert sources.value("switch") is first


def random_change(chance, ports):
    """Changes `ports`, which maps each interface to its bridge and columns, and returns the commands that do so."""
    name = f"p{chance.randrange(8)}"
    if name not in ports:
        bridge = chance.choice(["br-int", "br-ex"])
        members = [name] if chance.random() < 0.7 else [name, f"{name}b"]
        ports.update({member: {"bridge": bridge} for member in members})
        return ["add-port", bridge, name] if len(members) == 1 else ["add-bond", bridge, name, *members]
    if chance.random() < 0.15:
        ports.pop(name)
        ports.pop(f"{name}b", None)
        return ["del-port", name]
    column = chance.choice(["type", "error", "iface-id", "iface-id-ver", "ovn-installed", "sandbox"])
    value = ports[name][column] = chance.choice([None, "true", "false", 'a "}{" \\ é'])
    if column in ("type", "error"):
        empty = '""' if column == "type" else "[]"
        return ["set", "Interface", name, f"{column}={json.dumps(value) if value else empty}"]
    if value is None:
        return ["remove", "Interface", name, "external_ids", column]
    return ["set", "Interface", name, f"external_ids:{column}={json.dumps(value)}"]


def test_the_copy_follows_random_changes(host, watch):
    chance, ports = random.Random(3), {}
    vsctl(host, ["add-br", "br-ex"])
    sources = watch(host.path("/"))

    def matches(switch):
        actual = {
            port.name: (port.bridge, port.type or None, port.error, port.iface_id, port.pod_uid, port.installed)
            for port in switch.interfaces
            if port.name not in switch.bridges
        }
        columns = ("bridge", "type", "error", "iface-id", "iface-id-ver")
        return actual == {
            name: (*map(row.get, columns), row.get("ovn-installed") == "true") for name, row in ports.items()
        }

    for _ in range(30):
        for _ in range(6):
            vsctl(host, random_change(chance, ports))
        sources.value("switch", matches)
    watch(host.path("/")).value("switch", matches)


def add_pod_ports(host, numbers):
    operations = []
    for number in numbers:
        ids = {
            "iface-id": f"openshift-monitoring_prometheus-adapter-6f9d8b7c5d-{number:05}",
            "iface-id-ver": str(uuid.uuid4()),
            "sandbox": uuid.uuid4().hex * 2,
            "attached_mac": "0a:58:0a:80:02:11",
            "ip_addresses": "10.128.2.17/23",
            "ovn-installed": "true",
            "ovn-installed-ts": "1767607200123",
        }
        interface = {"name": f"{number:015x}", "external_ids": ["map", list(ids.items())]}
        port = {"name": interface["name"], "interfaces": ["named-uuid", f"i{number}"]}
        operations.append({"op": "insert", "table": "Interface", "row": interface, "uuid-name": f"i{number}"})
        operations.append({"op": "insert", "table": "Port", "row": port, "uuid-name": f"p{number}"})
    mutation = ["ports", "insert", ["set", [["named-uuid", f"p{number}"] for number in numbers]]]
    operations.append({"op": "mutate", "table": "Bridge", "where": [], "mutations": [mutation]})
    host.run("ovsdb-client", "transact", json.dumps(["Open_vSwitch", *operations]))


def test_2500_ports_take_a_few_megabytes_even_while_they_are_read(host, watch):
    for first in range(0, 2500, 125):
        add_pod_ports(host, range(first, first + 125))
    tracemalloc.start()
    try:
        switch = watch(host.path("/")).value("switch")
        kept, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert sum(interface.installed for interface in switch.interfaces) == 2500
    assert kept < 2.5 * 2**20
    assert peak < 4.5 * 2**20
