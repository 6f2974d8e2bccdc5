"""The failures that people paste into bug reports, and their healthy look-alikes."""

import pytest

from tests.logs.cni_errors import ERRORS, REQUEST, from_ovnkube
from tests.logs.messages import CHATTER, HARMFUL, line
from tests.logs.saved import NO_PLUGIN, TIMEOUT, calm, fatal, journal, judged, klog, stamped
from tests.made_up import NOW, story

PANIC = (
    "panic: assignment to entry in nil map\n\ngoroutine 412 [running]:\n"
    "github.com/ovn-org/ovn-kubernetes/go-controller/pkg/ovn.(*Controller).sync(0xc000)\n"
)
HEADING = "NAME   READY   STATUS   RESTARTS   AGE\n"
SEGFAULT = "SIGSEGV detected, backtrace:\novs-vswitchd(+0x20ef96) [0x561815863f96]\n"


def described(container, state, message="", pod="ovnkube-node-x7k2p", status="Running", events=""):
    reason = "      Reason:       CrashLoopBackOff\n" if state == "Waiting" else ""
    return (
        f"Name:         {pod}\nNamespace:    shop\nNode:         n7/198.51.100.7\nStatus:       {status}\n"
        f"Containers:\n  sidecar:\n    State:          Running\n  {container}:\n    State:          {state}\n{reason}"
        f"    Last State:     Terminated\n      Reason:       Error\n      Message:      cut off\n{message}\n"
        f"      Exit Code:    1\nVolumes:\n  keys:\n    Name:      keys\nEvents:\n  Type  Reason  Age\n{events}"
    )


def node_described(ready):
    condition = "KubeletReady" if ready == "True" else f"KubeletNotReady  {NO_PLUGIN}"
    return (
        f"Name:               n7\nConditions:\n"
        f"  Ready            {ready}   Mon, 05 Jan 2026 10:00:00 +0000  {condition}\n"
        f"Events:\n  Warning  NetworkNotReady  3h  kubelet  {NO_PLUGIN}\n"
    )


def kubelet(text, *times):
    return "".join(journal("kubenswrapper", klog(text, at), at) for at in times)


def back_off(container, delay):
    return kubelet(f"back-off {delay} restarting failed container={container} pod=ovnkube-node-x7k2p_ovn(77)", 0)


SANDBOX_EVENT = f"  Warning  FailedCreatePodSandBox  2m (x9 over 20m)  kubelet  {ERRORS['no annotation'][0]}\n"
DOWN = "OVNKubeDown critical"

# The text, the findings, and words that the first one must show.
HARMFUL_PASTES = {
    "a fatal line that the catalogue lacks": (fatal("the moon is full"), [DOWN], "the moon is full"),
    "a known one": (fatal("failed to run ovnkube: failed to find intfName"), [DOWN], "has no uplink"),
    "from another of its files": (klog("no handler", level="F", source="node_ip_handler_linux.go"), [DOWN], "handler"),
    "with half a header": ("ovnkube.go:130] error looking up gw interface br-ex\n", [DOWN], "bridge is missing"),
    "with none": ("failed to run ovnkube: no such luck\n", [DOWN], "no such luck"),
    "at level E": (klog("failed to start ovn: no schema", source="ovnkube.go"), [DOWN], "no schema"),
    "of logrus": (
        'time="2026-01-05T10:00:00Z" level=fatal msg="failed to run ovnkube: no token"\n',
        [DOWN],
        "no token",
    ),
    "one error that cancels the rest": (
        fatal("failed to run ovnkube: [failed to start it: no route, failed to start node: context canceled]"),
        [DOWN],
        "no route",
    ),
    "a panic": (PANIC, [DOWN], "nil map"),
    "a panic with timestamps": (stamped(PANIC), [DOWN], "nil map"),
    "a panic, indented": (PANIC.replace("panic", "    panic"), [DOWN], "nil map"),
    "a panic in the journal": (journal("ovnkube", "fatal error: concurrent map writes"), [DOWN], "concurrent map"),
    "a renumbered port": (klog("Fatal error: phys port ens5 ofport changed from 1 to 4"), [DOWN], "ens5"),
    "a certificate": (klog("The current certificate is invalid, exiting."), ["NodeCertificateExpired critical"], ""),
    "flows": (
        klog("Failed to add flows, error: exit status 1, stderr: no socket"),
        ["OVSFlowRejected warning"],
        "sock",
    ),
    "a patch port": (
        klog('Failed while waiting on patch port "patch-br-ex_n7-to-br-int" to be created. stderr: "x|1|m|WARN|y"'),
        ["OVSPortFailed warning"],
        "patch-br-ex_n7-to-br-int",
    ),
    "a logical port": (
        klog("addLogicalPort failed for shop/cart-0: error in transact: constraint violation: multiple rows"),
        ["PodPortNotBound warning"],
        "cart-0",
    ),
    "a pod update": (
        klog("failed to update pod shop/cart-0: etcdserver: request timed out"),
        ["PodAnnotationMissing warning"],
        "cart-0",
    ),
    "a patch": (
        klog("Error in patching annotations on pod shop/cart-0: webhook denied the request"),
        ["PodAnnotationMissing warning"],
        "cart-0",
    ),
    "no free address": (
        klog("failed to update pod shop/cart-0: failed to assign pod addresses for it: range is full"),
        ["NodeSubnetExhausted warning"],
        "no free address",
    ),
    "no free subnet": (klog("error allocating networks: no subnets available"), ["NodeSubnetMissing warning"], ""),
    "any error of the CNI": (kubelet(ERRORS["veth"][0], 0), ["CNIRequestFailed warning"], "file exists"),
    "in ovnkube's own log": (
        klog(f'{REQUEST} ADD finished CNI request {REQUEST}, result "", err no such netns', level="I"),
        ["CNIRequestFailed warning"],
        "no such netns",
    ),
    "Multus's own": (kubelet(ERRORS["no attachment"][0], 0), ["CNIRequestFailed warning"], "Multus reports"),
    "Multus down": (kubelet(ERRORS["Multus down"][0], 0, 70, 140), ["MultusDown warning"], "multus.sock"),
    "no network plugin": (kubelet(NO_PLUGIN, 0, 240, 480), ["NodeNetworkNotReady critical"], "no CNI configuration"),
    "no network plugin, so far": (kubelet(NO_PLUGIN, 0), ["NodeNetworkNotReady warning"], "if it goes on"),
    "the kubelet backs off": (back_off("sbdb", "5m0s"), ["OVNDatabaseDown critical"], "sbdb"),
    "a unit fails": (
        journal("systemd", "Failed to start ovs-vswitchd.service - Open vSwitch Forwarding Unit.")
        + journal("sshd", "a session opened", 7200),
        ["OVSDown critical"],
        "ovs-vswitchd",
    ),
    "no user": (journal("chown", "chown: invalid group: \u2018openvswitch:hugetlbfs\u2019"), ["OVSDown critical"], ""),
    "no database": (journal("ovs-ctl", "Starting ovsdb-server ... failed!"), ["OVSDown critical"], "ovsdb-server"),
    "no br-ex": (
        journal("systemd", "ovs-configuration.service: Failed with result 'exit-code'."),
        ["GatewayBridgeMissing critical"],
        "br-ex",
    ),
    "the kernel": (
        "[ 9120.000211] openvswitch: ovs-system: deferred action limit reached, drop recirc action\n",
        ["OVSResubmitLimit warning"],
        "the log gives none",
    ),
    "a bare segfault": (line(CHATTER, NOW) + SEGFAULT, ["OVSCrashed warning"], "2026-01-05T10:00:00Z"),
    "a list": (f"{HEADING}ovnkube-node-x7k2p   6/8   Error   4 (9s ago)   3m\n", [DOWN], "6 of 8"),
    "a wide list of all namespaces": (
        "openshift-multus  multus-b4n9w  0/1  CrashLoopBackOff  9  2d  198.51.100.7  n7  <none>  <none>\r\n",
        ["MultusDown critical"],
        "On n7",
    ),
    "a pod that stays unready": ("ovnkube-node-x7k2p\t7/8\tRunning\t0\t4h\n", ["OVNKubeDown warning"], "after 4h"),
    "a description": (described("northd", "Waiting"), ["OVNNorthdDown critical"], "On n7"),
    "with its last words": (described("ovnkube-controller", "Waiting", fatal("no way")), [DOWN], "no way"),
    "of a client": (described("router", "Waiting", klog(TIMEOUT), "router-1"), ["ServiceVIPUnreachable critical"], ""),
    "of a stuck pod": (
        described("app", "Pending", pod="cart-0", status="Pending", events=SANDBOX_EVENT),
        ["PodAnnotationMissing warning"],
        "cart-0",
    ),
    "between two crashes": (
        described("nbdb", "Running").replace("Volumes:", "    Ready:   False\n    Restart Count:  12\nVolumes:"),
        ["OVNDatabaseDown warning"],
        "after 12 restarts",
    ),
    "followed by a log": (described("nbdb", "Running") + fatal("no way"), [DOWN], "no way"),
    "of a node": (node_described("False"), ["NodeNetworkNotReady warning"], "On n7"),
}

HARMLESS_PASTES = {
    "another program's fatal line": klog("leader election lost", level="F", source="main.go"),
    "another program's panic": calm(0) + "panic: nil map\nexample.com/shop/cart.main()\n",
    "an orderly stop": klog("Received signal terminated. Shutting down", level="I") + fatal("cache not synced", 1),
    "a stop before the start": fatal("failed to run ovnkube: failed to start it: context canceled"),
    "the ordinary lines of ovnkube.go": calm(0) + "ovnkube.go:584] Stopped ovnkube\n",
    "a conflict": klog("failed to update pod shop/cart-0: the object has been modified"),
    "a failed JSON patch": klog(
        "Error in patching annotations on pod shop/cart-0: "
        "the server rejected our request due to an error in our request"
    ),
    "churn": kubelet(from_ovnkube("failed to configure pod interface: canceled old pod sandbox"), 0),
    "a boot": kubelet(NO_PLUGIN, 0, 20) + kubelet('"Recording event message for node" event="NodeReady"', 25),
    "a first restart": back_off("ovnkube-controller", "10s"),
    "a sidecar": back_off("kube-rbac-proxy-node", "5m0s"),
    "a first start of OVS": journal("chown", "chown: cannot access '/run/openvswitch': No such file or directory")
    + journal("ovs-ctl", "Creating empty database /etc/openvswitch/conf.db.")
    + journal("ovsdb-server", f"ovs|00002|{CHATTER}"),
    "a second try": journal("systemd", "ovsdb-server.service: Failed with result 'exit-code'.")
    + journal("systemd", "Started Open vSwitch Database Unit.", 1),
    "a command's output": klog(f"stderr: {line(HARMFUL['database-lost'][2], NOW)}"),
    "a healthy list": f"{HEADING}ovnkube-node-x7k2p  8/8  Running  31 (9d ago)  20d\ncart-0  0/1  Error  3  1h\n",
    "a pod that is starting": f"{HEADING}ovnkube-node-x7k2p   0/8   Init:0/1   0   41s\n",
    "a watch": "ovnkube-node-x7k2p  7/8  Error  1  9d\novnkube-node-x7k2p  8/8  Running  2 (4s ago)  9d\n",
    "a container that runs again": described("ovnkube-controller", "Running", fatal()),
    "a sidecar's description": described("kube-rbac-proxy-node", "Waiting") + described("nbdb", "Running"),
    "a pod that started in the end": described("app", "Running", pod="cart-0", events=SANDBOX_EVENT),
    "a node that is ready": node_described("True"),
}


@pytest.mark.parametrize("name", HARMFUL_PASTES)
def test_a_failure_is_named(tmp_path, name):
    text, expected, words = HARMFUL_PASTES[name]
    verdict = judged(tmp_path, text)
    assert story(verdict) == expected
    assert words in f"{verdict.findings[0].summary} {verdict.findings[0].evidence}"


@pytest.mark.parametrize("name", HARMLESS_PASTES)
def test_a_look_alike_is_no_fault(tmp_path, name):
    verdict = judged(tmp_path, HARMLESS_PASTES[name])
    is_an_error = name.startswith(("another program's", "a command's"))  # though none of the network
    assert verdict.status == ("unknown" if is_an_error else "ok"), story(verdict)


def test_a_list_without_the_networks_pods_proves_nothing(tmp_path):
    assert judged(tmp_path, f"{HEADING}cart-0   0/1   ContainerCreating   0   2h\n").status == "unknown"


def test_a_panic_is_ovnkubes_though_its_trace_comes_much_later(tmp_path):
    text = calm(0) * 500 + PANIC.replace("\n\n", "\n" + "runtime.gopark()\n" * 2000)
    assert story(judged(tmp_path, text)) == [DOWN]
