"""ovnkube, OVN's daemons and Multus: each fault, the restart that looks like it, and what it explains."""

import json

import msgspec
import pytest
from msgspec.structs import replace

from nodeagent.diagnosis.assess import assess
from nodeagent.kube.pods import PodObject, gather
from nodeagent.logs.ovnkube import EXHAUSTED, FATAL, OLD_ADDRESS
from nodeagent.model import facts as f
from tests.made_up import (
    API_DARK,
    MP0,
    NEW_SUBNET,
    NOW,
    absent,
    annotated,
    bridge,
    check,
    edit,
    facts,
    last_seen,
    made,
    mp0,
    node,
    node_object,
    pod,
    port,
    report,
    silent,
    story,
    unreadable,
    with_ports,
)

CONTAINERS = ("ovn-controller", "northd", "nbdb", "sbdb", "ovnkube-controller")
DEAD = f.Daemon("dead", "nothing listens")
DEAD_DATABASE = f.OvnDatabase("dead", "nothing listens")
UNSEEN = absent("ovnkube")  # the DaemonSet's view, where the health port has never answered


def ended(ago, lasted, kind=None, reason="Error"):
    return f.Run(NOW - ago - lasted, NOW - ago, 1, reason, kind and f.FatalError(kind, f"error of {kind}"))


def network_pod(app="ovnkube-node", names=CONTAINERS, only=None, deleted=None, age=3600, **state):
    """`state` is that of the container named by `only`, or of all."""
    steady = {"running_since": NOW - 3600}
    containers = tuple(f.Container(name, **(state if state and only in (None, name) else steady)) for name in names)
    made_pod = f.NetworkPod("any", f"{app}-x", app, NOW - age, containers, None if deleted is None else NOW - deleted)
    return lambda snapshot: edit("pods", network=(*snapshot.facts.pods.value.network, made_pod))(snapshot)


def ovnkube(**state):
    return network_pod(only="ovnkube-controller", **state)


def multus(**state):
    return network_pod("multus", ("kube-multus",), **state)


PLUGINS = network_pod("multus-additional-cni-plugins", ("kube-multus-additional-cni-plugins",))


def watched_for(seconds):
    return lambda snapshot: replace(snapshot, watched_for=seconds)


def looping(kind=None):
    return ovnkube(waiting="CrashLoopBackOff", restarts=5, runs=(ended(5, 60, kind),))


def heartbeats(north, south=None, **fields):
    return facts(
        northbound_database=f.OvnDatabase("answering", heartbeat=NOW - north, **fields),
        southbound_database=f.OvnDatabase("answering", heartbeat=NOW - (north if south is None else south)),
    )


def logged(kind, message="", ago=5, subject="", **fields):
    event = f.LogEvent(kind, subject, fields.pop("count", 1), NOW - ago - 70, NOW - ago, message, **fields)
    return edit("ovnkube_log", events=(event,))


def stuck(*addresses):
    return edit("pods", waiting=(pod("new", *addresses),))


def event(message):
    return facts(pod_events=(f.PodEvent("uid-new", "FailedCreatePodSandBox", message),))


def filled(number):
    return edit("pods", networked=(pod("cart", "10.41.6.9"),) * number)


def left_behind(number):
    return with_ports(*(port(f"{n:015x}", iface_id=f"shop_gone-{n}") for n in range(number)))


def not_ready(seconds):
    return node_object(network_not_ready=f.Condition(NOW - seconds, "NetworkPluginNotReady"))


def refusal(switch):
    return logged(EXHAUSTED.kind, "for pod default/shop/new on switch: ...", subject=switch)


ALL_DEAD = facts(
    ovnkube=DEAD,
    ovn_controller=DEAD,
    northd=f.Northd("dead"),
    northbound_database=DEAD_DATABASE,
    southbound_database=DEAD_DATABASE,
)
CENTRAL = edit("switch", southbound_remote="ssl:198.51.100.11:9642")
STRAY = edit("pods", networked=(pod("cart", "10.40.2.9", prefix_length=24),))
BOUND = with_ports(port("new0", iface_id="shop_new", installed=True))
OTHER_PLUGIN = 'error adding container to network "storage": Link not found'
REFUSED = 'failed to send CNI request: Post "http://dummy/": connection refused'

# The first finding: the steps that make it, then those of a look-alike that raises no alarm.
CASES = {
    "OVNKubeDown critical, dead": ([facts(ovnkube=DEAD)], [facts(ovnkube=replace(DEAD, silent_for=3))]),
    "OVNKubeDown critical, frozen in a new container": (
        [ovnkube(running_since=NOW - 60), facts(ovnkube=f.Daemon("frozen", silent_for=16))],
        [facts(ovnkube=f.Daemon("frozen", silent_for=5))],
    ),
    "OVNKubeDown critical, never answers after its start": (
        [ovnkube(running_since=NOW - 301), facts(ovnkube=DEAD)],
        [ovnkube(running_since=NOW - 299), facts(ovnkube=DEAD)],
    ),
    "OVNKubeDown critical, held back": ([UNSEEN, looping()], [UNSEEN, ovnkube(restarts=9, runs=(ended(1, 86400),))]),
    "OVNKubeDown critical, running between two crashes": (
        [UNSEEN, ovnkube(running_since=NOW - 40, runs=(ended(60, 60),))],
        [UNSEEN, ovnkube(running_since=NOW - 40, restarts=9, runs=(ended(41, 60),))],
    ),
    "OVNKubeDown critical, until it outlives its last start": (
        [UNSEEN, ovnkube(running_since=NOW - 89, runs=(ended(120, 60),))],
        [UNSEEN, ovnkube(running_since=NOW - 91, runs=(ended(120, 60),))],
    ),
    "OVNKubeDown critical, just crashed again": (
        [UNSEEN, ovnkube(runs=(ended(1, 60), ended(80, 60)))],
        [UNSEEN, ovnkube(runs=(ended(1, 60), ended(80, 86400)))],
    ),
    "OVNKubeDown warning, answers between two crashes": (
        [ovnkube(running_since=NOW - 40, runs=(ended(60, 200, reason="OOMKilled"),))],
        [ovnkube(running_since=NOW - 40, runs=(ended(200, 86400),))],
    ),
    "OVNKubeDown critical, its pod is not replaced": (
        [ALL_DEAD, network_pod(deleted=301)],
        [ALL_DEAD, network_pod(deleted=299)],
    ),
    "OVNKubeDown critical, its image never comes": (
        [ALL_DEAD, network_pod(age=301, waiting="ImagePullBackOff")],
        [ALL_DEAD, network_pod(deleted=400), network_pod(age=20, waiting="ContainerCreating")],
    ),
    "OVNKubeDown critical, by its heartbeat": ([UNSEEN, heartbeats(101)], [UNSEEN, heartbeats(99)]),
    "OVNKubeDown critical, not for a database's outage": (
        [UNSEEN, heartbeats(900, recovered_at=NOW - 101)],
        [UNSEEN, heartbeats(900, recovered_at=NOW - 20)],
    ),
    "OVNKubeDown warning, answers with no heartbeat": ([heartbeats(900)], [heartbeats(900), CENTRAL]),
    "OVNKubeDown critical, by its log while the API is gone": (
        [UNSEEN, ovnkube(), last_seen("pods", 60), logged(FATAL, count=2)],
        [UNSEEN, ovnkube(), last_seen("pods", 60), logged(FATAL, count=2, healed=True)],
    ),
    "OVNKubeDown critical, exited once and for all": ([UNSEEN, logged(FATAL, ago=301)], [UNSEEN, logged(FATAL)]),
    "OVNKubeDown critical, on MicroShift": (
        [UNSEEN, network_pod("ovnkube-master", ("ovnkube-master",), waiting="CrashLoopBackOff")],
        [
            network_pod(names=("ovnkube-node",)),
            network_pod("ovnkube-master", ("ovnkube-master", "northd"), waiting="CrashLoopBackOff"),
        ],
    ),
    "NodeCertificateExpired critical": (
        [UNSEEN, looping("certificate-not-signed")],
        [UNSEEN, ovnkube(running_since=NOW - 5, runs=(ended(6, 86400, "certificate-invalid"),))],
    ),
    "OVNDatabaseDown critical": (
        [facts(northbound_database=DEAD_DATABASE)],
        [facts(northbound_database=DEAD_DATABASE), CENTRAL],
    ),
    "OVNDatabaseDown critical, frozen": (
        [facts(southbound_database=f.OvnDatabase("frozen", silent_for=16))],
        [facts(southbound_database=f.OvnDatabase("frozen", silent_for=8))],
    ),
    "OVNNorthdDown critical": (
        [network_pod(), facts(northd=f.Northd("dead"))],
        [network_pod(running_since=NOW - 5), facts(northd=f.Northd("dead"))],
    ),
    "OVNNorthdDown critical, by its container alone": (
        [absent("northd"), network_pod(only="northd", waiting="CrashLoopBackOff")],
        [absent("northd"), network_pod()],
    ),
    "OVNNorthdDown critical, behind": (
        [heartbeats(0, 90, previous_heartbeat=NOW - 30)],
        [heartbeats(0, 900, previous_heartbeat=NOW - 900)],
    ),
    "OVNControllerDown critical": (
        [network_pod(), facts(ovn_controller=DEAD)],
        [network_pod(only="sbdb", running_since=NOW - 2), edit("ovn_controller", southbound_connected=False)],
    ),
    "MultusDown critical": (
        [multus(waiting="CrashLoopBackOff")],
        [multus(waiting="CrashLoopBackOff"), ovnkube(running_since=NOW - 100)],
    ),
    "MultusDown critical, by its socket": ([multus(), facts(multus=DEAD)], [facts(multus=DEAD)]),
    "MultusDown critical, with its pod gone": ([PLUGINS, multus(deleted=301)], [PLUGINS, multus(deleted=299)]),
    "MultusDown critical, with no pod ever seen": ([PLUGINS, watched_for(301)], [PLUGINS, watched_for(299)]),
    "MultusDown critical, where it is a daemon": (
        [PLUGINS, watched_for(900)],
        [PLUGINS, watched_for(900), edit("switch", southbound_remote="ssl:198.51.100.11:9642")],
    ),
    "MultusDown critical, by a pod's Event": (
        [stuck("10.41.6.20"), event("CmdAdd (shim): timed out waiting for the condition")],
        [stuck("10.41.6.20"), event("CmdAdd (shim): timed out waiting for the condition"), BOUND],
    ),
    "NodeNetworkNotReady critical": ([not_ready(301)], [not_ready(299)]),
    "NodeSubnetExhausted warning": ([filled(508)], [filled(507)]),
    "NodeSubnetExhausted critical, for a pod that has just come": (
        [filled(508), edit("pods", waiting=(pod("new", age=1),))],
        [filled(507), edit("pods", waiting=(pod("new", age=1),))],
    ),
    "NodeSubnetExhausted critical, by the log": (
        [refusal("n7"), edit("pods", waiting=(pod("new", age=1),))],
        [refusal("blue_n7"), edit("pods", waiting=(pod("new", age=1),))],
    ),
    "StalePodPorts warning": ([left_behind(200)], [left_behind(199)]),
    "StalePodPorts warning, with veths": (
        [left_behind(100), facts(unplugged_veths=100)],
        [left_behind(300), last_seen("pods", 60)],
    ),
    "StalePodPorts warning, not in a drain": (
        [left_behind(250)],
        [left_behind(250), edit("pods", leaving=tuple(f"shop/gone-{n}" for n in range(250)))],
    ),
    "CNIRequestFailed warning, on a second network": (
        [stuck("10.41.6.20"), BOUND, event(OTHER_PLUGIN)],
        [stuck("10.41.6.20"), BOUND, event("failed to configure pod interface: an earlier attempt")],
    ),
    "CNIRequestFailed critical": (
        [stuck("10.41.6.20"), event("failed to configure pod interface: failed to add pod route")],
        [stuck("10.41.6.20"), event("failed to get sandbox image")],
    ),
    "PodPortNotBound warning, on a second network": (
        [stuck("10.41.6.20"), BOUND, with_ports(port("new1", iface_id="shop.blue_shop_new"))],
        [stuck("10.41.6.20"), BOUND, with_ports(port("new1", iface_id="shop.blue_shop_new", installed=True))],
    ),
    "PodAnnotationMissing warning, on a second network": (
        [
            stuck("10.41.6.20"),
            BOUND,
            event("[shop/new 1a network blue NAD shop/blue] timed out waiting for annotations"),
        ],
        [
            stuck("10.41.6.20"),
            BOUND,
            event("[shop/new 1a network default NAD default] timed out waiting for annotations"),
        ],
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_fires_as_the_only_cause_and_clears(case):
    broken = assess(made(*CASES[case][0]))
    assert [told for told in story(broken.report) if "<" not in told] == [case.partition(",")[0]]
    healed = assess(replace(absent("multus")(node()), memory=broken.memory, time=NOW + 5)).report
    assert (healed.status, story(healed)) == ("ok", [])


@pytest.mark.parametrize("case", CASES)
def test_the_look_alike_raises_no_alarm(case):
    assert [told for told in story(report(*CASES[case][1])) if not told.endswith(" info")] == []


def test_a_restart_is_not_passed_off_as_working():
    restarting = report(ALL_DEAD, network_pod(deleted=10))
    assert (check(restarting, "ovnkube").status, "new pods" in restarting.not_tried) == ("unknown", True)


def test_a_dead_multus_socket_with_no_pod_leaves_new_pods_untried():
    assert report(facts(multus=DEAD)).not_tried == ("new pods",)
    assert report(absent("multus")).not_tried == ()


def test_a_single_look_at_a_node_that_lacks_its_multus_pod_is_unknown():
    assert (report(PLUGINS).status, report(PLUGINS, multus()).status) == ("unknown", "ok")


def test_with_no_sign_of_ovnkube_it_is_unknown():
    assert check(report(UNSEEN), "ovnkube").status == "unknown"
    assert check(report(UNSEEN, ovnkube()), "ovnkube").status == "ok"


@pytest.mark.parametrize(
    ("steps", "told"),
    [
        (
            [
                facts(ovnkube=DEAD),
                stuck("10.41.6.20"),
                event(REFUSED),
                multus(waiting="CrashLoopBackOff"),
                not_ready(900),
            ],
            [
                "OVNKubeDown critical",
                "MultusDown < OVNKubeDown",
                "NodeNetworkNotReady < OVNKubeDown",
                "CNIServerDown < OVNKubeDown",
            ],
        ),
        (
            [facts(southbound_database=DEAD_DATABASE), edit("ovn_controller", southbound_connected=False)],
            ["OVNDatabaseDown critical", "OVNControllerDisconnected < OVNDatabaseDown"],
        ),
        (
            [facts(northbound_database=DEAD_DATABASE), edit("ovn_controller", southbound_connected=False)],
            ["OVNDatabaseDown critical", "OVNControllerDisconnected critical"],
        ),
        ([UNSEEN, looping("mtu"), mp0(mtu=1490)], ["MTUTooLarge warning", "OVNKubeDown < MTUTooLarge"]),
        ([UNSEEN, looping("other"), mp0(mtu=1490)], ["OVNKubeDown critical", "MTUTooLarge warning"]),
        ([UNSEEN, looping("pods-not-synced"), STRAY], ["PodOutsideSubnet critical", "OVNKubeDown < PodOutsideSubnet"]),
        ([STRAY, logged(OLD_ADDRESS.kind, "while processing existing *v1.Pod items")], ["PodOutsideSubnet critical"]),
        (
            [STRAY, facts(local_pod=(silent("10.40.2.9:8080", MP0),))],
            ["PodOutsideSubnet warning", "LocalPodUnreachable < PodOutsideSubnet"],
        ),
        (
            [
                STRAY,
                facts(local_pod=(silent("10.41.6.4:8080", MP0),)),
                edit("pods", networked=(pod("cart", "10.40.2.9"), pod("target", "10.41.6.4"))),
            ],
            ["LocalPodUnreachable critical", "PodOutsideSubnet warning"],
        ),
        (
            [stuck("10.41.6.20"), with_ports(port("twin", iface_id="shop_cart"), port("new0", iface_id="shop_new"))],
            ["PodPortNotBound critical", "DuplicateInterfaceID warning"],
        ),
    ],
)
def test_what_explains_what(steps, told):
    assert story(report(*steps)) == told


def test_ovnkube_that_exits_for_want_of_the_api_is_its_symptom():
    told = story(report(UNSEEN, API_DARK, looping("certificate-not-signed")))
    assert {"NodeCertificateExpired < APIServerUnreachable", "OVNKubeDown < APIServerUnreachable"} <= set(told)


def test_an_error_from_before_its_last_start_is_not_quoted():
    assert report(UNSEEN, looping("other"), logged(FATAL, "new", ago=6)).findings[0].evidence["error"] == "new"
    assert "error" not in report(UNSEEN, looping(), logged(FATAL, "old", ago=500)).findings[0].evidence


def test_what_was_read_of_a_pod_outlasts_an_error_with_other_events():
    assert story(report(stuck("10.41.6.20"), event(REFUSED), last_seen("pod_events", 5))) == ["CNIServerDown critical"]


def test_a_waiting_pod_that_only_ovs_could_explain_is_not_called_healthy():
    assert check(report(stuck("10.41.6.20"), unreadable("switch")), "pods").status == "unknown"


def commands(*steps, reason=None):
    found = next(finding for finding in report(*steps).findings if reason in (None, finding.reason))
    return [step.command or "" for step in found.next_steps]


@pytest.mark.parametrize(
    ("steps", "reason", "router"),
    [
        ([NEW_SUBNET], "ManagementPortSubnetMismatch", "10.41.6.1"),
        ([NEW_SUBNET, unreadable("pods")], "ManagementPortSubnetMismatch", "10.41.6.1"),
        ([STRAY], "PodOutsideSubnet", "10.40.2.1"),
        ([STRAY, facts(ovn_controller=DEAD)], "OVNControllerDown", "10.40.2.1"),
        ([STRAY, facts(ovnkube=DEAD)], "OVNKubeDown", "10.40.2.1"),
    ],
)
def test_pods_with_old_addresses_are_deleted_before_any_restart(steps, reason, router):
    listing, deleting, restarting = commands(*steps, reason=reason)[-3:]
    assert f"grep -Fw {router} " in listing
    assert deleting.startswith("xargs")
    assert "delete pod -l app=ovnkube-node" in restarting


@pytest.mark.parametrize(
    "steps",
    [[facts(ovnkube=DEAD)], [mp0(addresses=("10.41.6.2/24",))], [annotated(node_subnets='{"default":"10.41.6.0/24"}')]],
)
def test_no_pod_is_deleted_where_none_holds_an_old_address(steps):
    assert [command for command in commands(*steps) if "old-pods" in command] == []


def test_no_pod_is_deleted_by_a_node_that_is_not_current():
    """The Node is re-created and repaired, and the agent still has the old one."""
    findings = report(NEW_SUBNET, last_seen("node", 60), facts(ovnkube=DEAD)).findings
    assert {"ManagementPortSubnetMismatch", "PodOutsideSubnet"} <= {finding.reason for finding in findings}
    for finding in findings:
        assert [step for step in finding.next_steps if "old-pods" in (step.command or "")] == []
        assert sum("cannot confirm" in step.text for step in finding.next_steps) == 1


@pytest.mark.parametrize(("address", "is_old"), [("10.40.2.9/24", True), ("10.41.6.9/23", False)])
def test_the_steps_for_old_pods_stay_while_those_are_terminating(address, is_old):
    annotations = {"k8s.ovn.org/pod-networks": json.dumps({"default": {"ip_addresses": [address]}})}
    metadata = {"name": "cart", "deletionTimestamp": "2026-01-05T09:00:00Z", "annotations": annotations}
    pods = gather([msgspec.json.decode(json.dumps({"metadata": metadata}), type=PodObject).digest()])
    steps = " ".join(commands(facts(pods=pods, ovnkube=DEAD), reason="OVNKubeDown"))
    assert ("grep -Fw 10.40.2.1 " in steps, "< old-pods.txt" in steps) == (is_old, is_old)


@pytest.mark.parametrize(
    ("step", "app"),
    [
        (network_pod("ovnkube-node-smart-nic"), "ovnkube-node-smart-nic"),
        (network_pod("ovnkube-master", ("ovnkube-master",)), "ovnkube-master"),
        (node_object(labels={"node.kubernetes.io/instance-type": "rhde"}), "ovnkube-master"),
    ],
)
def test_the_restart_selects_this_nodes_ovnkube_pod(step, app):
    assert f" -l app={app} " in commands(step, mp0(up=False))[-1]


def test_upstream_ovs_tools_run_in_their_pod():
    upstream = (node_object(labels={}), bridge(name="breth0"), edit("switch", system_id="other"))
    assert commands(*upstream, reason="ChassisIDMismatch")[0].startswith("crictl exec ")
    assert commands(edit("switch", system_id="other"))[0].startswith("ovs-vsctl ")
