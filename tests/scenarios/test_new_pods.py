"""Why new pods get no network, as seen with the DaemonSet's mounts and role and nothing else."""

import json
from contextlib import ExitStack
from pathlib import Path

import pytest
import yaml

from lab.agent import check, reasons
from lab.control_plane import API_URL
from lab.faults import inject, ovnkube, pod_loads
from lab.node.ovnkube import HealthPort, NetworkPod, running, waiting
from tests.scenarios.reading import causes, finding, symptoms

BASE = Path(__file__).parents[2] / "daemonset/base"
HOST_ROOT = "/run/lab/daemonset"
ACCOUNT = "daemonset"
RBAC = "/apis/rbac.authorization.k8s.io/v1"
LONGEST_WAIT = 120


def shipped(name, kind):
    return next(one for one in yaml.safe_load_all((BASE / name).read_text()) if one["kind"] == kind)


def kubeconfig_with_shipped_role(lab):
    metadata = {"name": ACCOUNT}
    if not lab.api.answers(f"{RBAC}/clusterrolebindings/{ACCOUNT}"):
        lab.api.create("/api/v1/namespaces/default/serviceaccounts", {"metadata": metadata})
        lab.api.create(f"{RBAC}/clusterroles", shipped("rbac.yaml", "ClusterRole") | {"metadata": metadata})
        subject = {"kind": "ServiceAccount", "namespace": "default", **metadata}
        binding = {"metadata": metadata, "roleRef": {"kind": "ClusterRole", **metadata}, "subjects": [subject]}
        lab.api.create(f"{RBAC}/clusterrolebindings", binding)
    path = lab.folder / "daemonset.kubeconfig"
    path.write_text(lab.control_plane.authority.kubeconfig(API_URL, {"token": lab.api.token("default", ACCOUNT)}))
    return path


@pytest.fixture
def confined(lab):
    """The agent's options."""
    [container] = shipped("daemonset.yaml", "DaemonSet")["spec"]["template"]["spec"]["containers"]
    paths = [mount["mountPath"] for mount in container["volumeMounts"]]
    with ExitStack() as undo:
        for path in (path.removeprefix("/host") for path in paths if path.startswith("/host/")):
            lab.node.run("mkdir", "-p", path, HOST_ROOT + path)
            lab.node.run("mount", "-n", "--bind", "-o", "ro", path, HOST_ROOT + path)
            undo.callback(lab.node.run, "umount", "-n", "-l", HOST_ROOT + path)
        yield "--host-root", HOST_ROOT, "--kubeconfig", kubeconfig_with_shipped_role(lab), "--log-window", "15s"


def diagnosis(node, *options):
    return json.loads(node.diagnose("-o", "json", *options).stdout)


@pytest.mark.parametrize("name", ovnkube.FAULTS)
def test_is_named_first_and_clears(node, confined, name):
    fault = ovnkube.FAULTS[name]

    def is_expected(report):
        is_named = causes(report) == (fault.reason,) and symptoms(report) >= set(fault.symptoms)
        return is_named and report["node_status"] == "critical"

    with node.agent("--interval", "1s", *confined) as agent:
        agent.wait_until_informed()
        with inject(node, name):
            agent.wait_for(is_expected, LONGEST_WAIT)
        agent.wait_for(lambda report: report["status"] == "ok", LONGEST_WAIT)


def test_a_single_run_quotes_the_error_of_the_start_before(node, confined):
    with ExitStack() as undo:
        ovnkube.crash_loop(node, undo, "failed to find intfName for br-ex")
        summary = finding(diagnosis(node, *confined, "--log-window", "10m"), "OVNKubeDown")["summary"]
    assert summary.endswith('intfName for br-ex". That usually means that the gateway bridge has no uplink.')


def test_an_upgrade_is_no_fault(node, confined):
    daemons = (node.ovn.controller, node.ovn.northd, node.ovn.northbound, node.ovn.southbound)
    old = ovnkube.ovnkube_pod(node)
    old.report(running())
    with node.agent("--interval", "1s", *confined, "--log-window", "10m") as agent:
        agent.wait_for(lambda report: old.name in check(report, "ovnkube")["detail"])
        old.delete()
        agent.wait_for(lambda report: old.name not in check(report, "ovnkube")["detail"])
        node.health_port.close()
        for daemon in daemons:
            daemon.stop()
        report = agent.wait_for(lambda report: {"OVNControllerDown", "OVNKubeDown"} <= set(reasons(report)))
        assert "new pods" in report["not_tried"]
        new = node.ovnkube_pod = NetworkPod(node.api, node.name)
        for status in (waiting(), running(since=0)):
            new.report(status)
            agent.wait_for_next_look()
        for daemon in reversed(daemons):
            daemon.start()
        node.health_port.open()
        node.wait_until_healthy()
        agent.wait_until_informed()
        assert "(critical)" not in agent.get("/history").text


def test_northd_that_copies_no_heartbeat_is_named_by_a_single_run(node, confined):
    with ExitStack() as undo:
        ovnkube.write_heartbeat(node, undo, age=90)
        node.ovn.wait_for_flows()
        node.ovn.northd.freeze()
        undo.callback(node.ovn.northd.thaw)
        ovnkube.write_heartbeat(node, undo, age=0)
        report = diagnosis(node, *confined)
    assert causes(report) == ("OVNNorthdDown",)
    assert "has stopped copying changes" in report["findings"][0]["summary"]


@pytest.mark.parametrize(
    ("path", "reason"),
    [("/run/ovn-kubernetes/cni/ovn-cni-server.sock", "OVNKubeDown"), ("/run/multus/socket/multus.sock", "MultusDown")],
)
def test_with_the_hosts_root_a_single_run_asks_the_socket(node, path, reason):
    with ExitStack() as undo:
        multus = NetworkPod(node.api, node.name, "openshift-multus", "multus", ["kube-multus"])
        undo.callback(multus.delete)
        multus.report(running())
        node.path(path).parent.mkdir(parents=True, exist_ok=True)
        server = HealthPort(node, path)
        server.open()
        undo.callback(node.path(path).unlink)
        undo.callback(server.close)
        assert causes(diagnosis(node)) == ()
        server.close()
        assert causes(diagnosis(node)) == (reason,)


def test_the_daemonset_sees_a_frozen_multus_and_takes_no_dead_mount_for_one(node, confined):
    with ExitStack() as undo:
        pod = NetworkPod(node.api, node.name, "kube-system", "multus", ["kube-multus"])
        undo.callback(pod.delete)
        pod.report(running())
        server = HealthPort(node, "/run/multus/multus.sock")
        server.open()
        undo.callback(server.close)
        undo.callback(node.run, "rm", "-rf", "/run/multus")
        agent = undo.enter_context(node.agent("--interval", "1s", *confined))
        agent.wait_for(lambda report: check(report, "multus")["detail"] == "answers on its socket")
        server.frozen = True
        agent.wait_for(lambda report: (report["status"], causes(report)) == ("critical", ("MultusDown",)))
        node.run("rm", "-r", "/run/multus")  # as upstream's does when it starts
        agent.wait_for(lambda report: report["status"] == "ok")


def test_the_steps_for_a_recreated_node_delete_the_old_pods_and_no_others(lab, node):
    def run(step):
        command = f'cd {lab.folder} && oc() {{ kubectl "$@"; }} && {step["command"].replace("P20 oc", "P20 kubectl")}'
        return node.run("bash", "-o", "pipefail", "-c", command, env={"KUBECONFIG": str(lab.admin_kubeconfig)}).stdout

    [old] = node.pods.add(wired=False)
    [good] = node.pods.add(wired=False, plan=node.plan.after_recreation())
    [machine] = node.pods.add(wired=False, labels={"kubevirt.io": "virt-launcher"})
    with inject(node, "node-recreated"):
        _, listing, deleting, restarting = diagnosis(node)["findings"][0]["next_steps"]
        assert set(run(listing).splitlines()) == {f"{pod.namespace} {pod.name}" for pod in (old, node.check_target)}
        # No kubelet confirms a pod's end here, as none can while ovnkube is down.
        run({"command": deleting["command"].replace("delete pod", "delete pod --force")})
        assert [node.api.answers(pod.path) for pod in (old, good, machine)] == [False, True, True]
        assert "app=ovnkube-node" in restarting["command"]
        node.pods.remove([node.check_target])
    node.add_check_target(node.plan)


@pytest.mark.parametrize(
    "load",
    [pod_loads.add_pod_with_many_events, pod_loads.add_pods_in_many_namespaces, pod_loads.add_large_pod],
    ids=lambda load: load.__name__,
)
def test_no_other_pod_hides_a_stuck_one(node, confined, load):
    with node.agent("--interval", "1s", *confined) as agent, inject(node, "cni-server-down"), ExitStack() as undo:
        agent.wait_for(causes)
        load(node, undo)
        assert causes(diagnosis(node, *confined, "--probe-timeout", "10s")) == ("CNIServerDown",)
        assert causes(agent.wait_for(lambda report: "events" not in report["findings"][0]["evidence"])) == (
            "CNIServerDown",
        )
        assert "CNIServerDown cleared" not in agent.get("/history").text
