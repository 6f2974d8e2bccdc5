"""Made-up snapshots, for the nodes and faults that the lab cannot build. `node()` is a healthy current release."""

import json

from msgspec.structs import replace

from nodeagent.diagnosis.assess import assess
from nodeagent.model import facts as f
from nodeagent.model.facts import Fact
from nodeagent.model.snapshot import Snapshot

NOW = 1_767_607_200.0
MP0 = f.MANAGEMENT_PORT
BRIDGE_MAC = "52:54:00:aa:00:07"
CANARY = f.CanaryPod("nodeagent", "nodeagent-canary-x7", "uid-canary", ("10.41.6.5",))

POD_ROUTES = f"""
10.40.0.0/14 via 10.41.6.1 dev {MP0}
10.41.6.0/23 dev {MP0}
"""
MACHINE_ROUTES = """
0.0.0.0/0 via 198.51.100.1 dev br-ex
198.51.100.0/24 dev br-ex
"""
CURRENT_ROUTES = f"""{POD_ROUTES}{MACHINE_ROUTES}
169.254.0.0/17 dev br-ex
169.254.0.1/32 dev br-ex
169.254.0.3/32 via 10.41.6.1 dev {MP0}
172.30.0.0/16 via 169.254.0.4 dev br-ex mtu 1400
172.30.0.0/16 via 10.41.6.1 dev {MP0} table 7
"""


def routes(text):
    def route(destination, *words):
        options = dict(zip(words[::2], words[1::2], strict=True))
        mtu = int(options["mtu"]) if "mtu" in options else None
        return f.Route(destination, options["dev"], options.get("via"), int(options.get("table", 254)), mtu)

    return tuple(route(*line.split()) for line in text.splitlines() if line.strip())


def gateway_config(**fields):
    usual = {"mode": "shared", "bridge-id": "br-ex", "interface-id": "br-ex_n7", "mac-address": BRIDGE_MAC}
    merged = usual | {name.replace("_", "-"): value for name, value in fields.items()}
    return json.dumps({"default": {name: value for name, value in merged.items() if value is not None}})


def answered(target, interface="br-ex", detail="HTTP 403"):
    return f.Probe(target, None, detail, interface, {"connect": 0.001})


def silent(target, interface="br-ex", phase="connect"):
    return f.Probe(target, phase, f"{phase} timed out after 1 s", interface, {phase: 1.0})


def from_pod(target, detail="connect timed out after 1 s", failed_phase=None):
    return f.Probe(target, failed_phase, detail, seconds={failed_phase or "connect": 0.001}, vantage="pod")


def pod(name, *addresses, age=3600, **fields):
    fields.setdefault("annotated", bool(addresses))
    return f.Pod("shop", name, f"uid-{name}", NOW - age, addresses=addresses, **fields)


def port(name, bridge="br-int", **fields):
    return f.Interface(name, bridge, **fields)


def peer(name, third_octet, **fields):
    pings = answered(f"10.41.{third_octet}.1", MP0, "3 of 3 pings answered")
    return replace(f.PeerProbe(name, pings, pings, 1400), **fields)


def node():
    annotations = {
        "k8s.ovn.org/node-subnets": '{"default":["10.41.6.0/23"]}',
        "k8s.ovn.org/node-chassis-id": "chassis-7",
        "k8s.ovn.org/l3-gateway-config": gateway_config(),
        "k8s.ovn.org/node-masquerade-subnet": '{"ipv4":"169.254.0.0/17","ipv6":"fd69::/112"}',
    }
    backends = tuple(f"198.51.100.{host}:6443" for host in (11, 12, 13))
    values = {
        "kernel": f.Kernel(
            management_port=f.Link(MP0, True, True, "0a:58:0a:29:06:02", 1400, ("10.41.6.2/23",)),
            gateway_bridge=f.Link("br-ex", True, True, BRIDGE_MAC, 1500, ("198.51.100.7/24", "169.254.0.2/17")),
            uplinks=(f.Link("ens5", True, True, BRIDGE_MAC, 1500),),
            routes=routes(CURRENT_ROUTES),
            router_neighbours=(f.Neighbour("10.41.6.1", "0a:58:0a:29:06:01"),),
            links_sought=(MP0, "br-ex", "breth0", "ens5"),
        ),
        "sysctls": f.Sysctls(True, False, 2, 4100, 262144),
        "drops": f.Drops(*[f.Count(0, 0)] * 5),
        "bonds": (),
        "tunnel_intake": f.TunnelIntake(),
        "processes": f.Processes(
            tuple(
                f.Process(name, pid, NOW - 7200, False, 31.5, 48 << 20) for pid, name in enumerate(f.OVS_PROCESSES, 900)
            ),
            sees_host=True,
        ),
        "api_paths": f.ApiPaths(
            (answered("172.30.0.1:443"),), "service", answered("api-int.test:6443"), tuple(map(answered, backends))
        ),
        "routers": (answered("10.41.6.1", MP0, "echo reply"),),
        "local_pod": (answered("10.41.6.4:8080", MP0, "connected"),),
        "canary_pod": CANARY,
        "canary": f.Canary(
            CANARY,
            (answered("10.41.6.5:9068", MP0, "connected"),),
            from_pod("172.30.0.1:443", "connected"),
            (from_pod("172.30.0.10:53", "DNS reply"),),
        ),
        "tunnels": f.Tunnels(
            (peer("n8", 8, tcp=answered("10.41.8.2:9068", MP0)), peer("n9", 10)), known=5, other_nodes=5
        ),
        "way_out": f.WayOut(
            (f.NextHop(answered("198.51.100.1", detail="is at 52:54:00:00:00:01"), "52:54:00:00:00:01"),)
        ),
        "api_wire": f.ApiWire(),
        "readiness": f.Readiness("api-int.test:6443"),
        "api_address": f.ApiAddress("api-int.test", 6443, "/etc/kubernetes/apiserver-url.env"),
        "api_session": f.ApiSession("api-int.test:6443", "the pod's service account"),
        "api_revision": 5000,
        "node": f.NodeLookup(f.Node("uid-1", NOW - 86400, "4000", annotations, {"node.openshift.io/os_id": "rhcos"})),
        "api_service": f.ApiService("cluster-1", ("172.30.0.1:443",), backends),
        "tracked_objects": (f.TrackedObject("endpoints", "default", "kubernetes", "endpoints-1"),),
        "pods": f.Pods((pod("cart", "10.41.6.9"),)),
        "pod_events": (),
        "vswitchd": f.Daemon("answering", lost_upcalls=3),
        "ovsdb_server": f.Daemon("answering"),
        "ovn_controller": f.Daemon("answering", southbound_connected=True),
        "switch": f.Switch(
            "chassis-7",
            "unix:/var/run/ovn/ovnsb_db.sock",
            "br-ex",
            ("br-ex", "br-int"),
            (
                port("br-ex", "br-ex", type="internal"),
                port("ens5", "br-ex"),
                port("patch-br-ex", "br-ex", type="patch"),
                port(MP0, type="internal", iface_id="k8s-n7", installed=True),
                port("ovn-peer-0", type="geneve"),
                port("a1b2c3", iface_id="shop_cart", pod_uid="uid-cart", installed=True),
            ),
        ),
        "southbound": f.Southbound(f.PortRecord("0a:58:0a:29:06:02", ("10.41.6.2",))),
        "traces": (),
        "translations": f.Translations((("172.30.0.1:443", backends),), snat_sources=("10.40.0.0/14", "fd00::/8")),
        "vswitchd_log": f.Log("/var/log/openvswitch/ovs-vswitchd.log"),
        "ovsdb_log": f.Log("/var/log/openvswitch/ovsdb-server.log"),
        "ovn_controller_log": f.Log("/var/log/ovn/ovn-controller.log"),
        "ovnkube_log": f.Log("/var/log/ovn-kubernetes/ovnkube.log"),
        "northbound_log": f.Log("/var/log/ovn/ovsdb-server-nb.log"),
        "southbound_log": f.Log("/var/log/ovn/ovsdb-server-sb.log"),
        "ovnkube": f.Daemon("answering", "its health port 10256"),
        "northd": f.Northd("answering"),
        "northbound_database": f.OvnDatabase("answering"),
        "southbound_database": f.OvnDatabase("answering"),
        "unplugged_veths": 0,
    }
    return Snapshot("n7", NOW, f.Facts(**{name: Fact(value) for name, value in values.items()}))


# Each of these gives a step, a function from a snapshot to a changed one.


def facts(**values):
    wrapped = {name: value if isinstance(value, Fact) else Fact(value) for name, value in values.items()}
    return lambda snapshot: replace(snapshot, facts=replace(snapshot.facts, **wrapped))


def edit(name, **fields):
    return lambda snapshot: facts(**{name: replace(getattr(snapshot.facts, name).value, **fields)})(snapshot)


def absent(*names):
    return facts(**dict.fromkeys(names, Fact(problem="there is none", absent=True)))


def unreadable(*names):
    return facts(**dict.fromkeys(names, Fact(problem="permission denied", hint="grant it")))


def last_seen(name, age):
    return lambda snapshot: facts(**{name: Fact(getattr(snapshot.facts, name).value, age, "no answer")})(snapshot)


def link(role, **fields):
    return lambda snapshot: edit("kernel", **{role: replace(getattr(snapshot.facts.kernel.value, role), **fields)})(
        snapshot
    )


def mp0(**fields):
    return link("management_port", **fields)


def bridge(**fields):
    return link("gateway_bridge", **fields)


def routed(text):
    return edit("kernel", routes=routes(text))


def node_object(**fields):
    return lambda snapshot: edit("node", node=replace(snapshot.facts.node.value.node, **fields))(snapshot)


def annotated(**annotations):
    """None removes an annotation."""

    def step(snapshot):
        changes = {"k8s.ovn.org/" + name.replace("_", "-"): value for name, value in annotations.items()}
        merged = snapshot.facts.node.value.node.annotations | changes
        return node_object(annotations={key: value for key, value in merged.items() if value is not None})(snapshot)

    return step


def with_ports(*ports):
    return lambda snapshot: edit("switch", interfaces=(*snapshot.facts.switch.value.interfaces, *ports))(snapshot)


def vip(probe):
    return edit("api_paths", vips=(probe,))


def made(*steps, start=None):
    snapshot = start or node()
    for step in steps:
        snapshot = step(snapshot)
    return snapshot


def report(*steps):
    return assess(made(*steps)).report


def story(report):
    """Each finding as "Reason severity", and a symptom as "Reason < Cause"."""
    return [
        f"{finding.reason} < {finding.explained_by}" if finding.explained_by else f"{finding.reason} {finding.severity}"
        for finding in report.findings
    ]


def check(report, name):
    return next(check for check in report.checks if check.name == name)


VIP_DARK = vip(silent("172.30.0.1:443"))
API_DARK = edit(
    "api_paths",
    vips=(silent("172.30.0.1:443"),),
    direct=silent("api-int.test:6443"),
    backends=tuple(silent(f"198.51.100.{host}:6443") for host in (11, 12, 13)),
)
MP0_DARK = facts(routers=(silent("10.41.6.1", MP0, "echo"),), local_pod=(silent("10.41.6.4:8080", MP0),))
NEW_SUBNET = annotated(node_subnets='{"default":["10.42.0.0/23"]}')
