"""The shipped manifests under a real kubelet, with their own service account, mounts and capabilities."""

import json
import shlex
import shutil

import pytest
import yaml

from lab.agent import reasons, unknown_checks
from lab.deploy.deployed import checks, is_healthy, names_first, wait_for_report
from lab.deploy.kubelet import Kubelet
from lab.deploy.manual import documented
from lab.deploy.podman import IMAGE
from lab.faults import inject
from lab.programs.wheels import CHECKOUT
from lab.waiting import wait_until

API_SERVER_FILE = "/etc/kubernetes/apiserver-url.env"
STORED = CHECKOUT / "tests/stored"
LABEL = "app.kubernetes.io/name"


class Cluster:
    def __init__(self, node, images):
        self.node = node
        self.kubelet = Kubelet(node, images)
        self.kubectl = self.kubelet.kubectl

    def apply(self, folder, canary=False):
        selection = () if canary else ("--selector", f"{LABEL}!=nodeagent-canary")
        self.kubectl("apply", "-k", CHECKOUT / folder, *selection)

    def run_documented(self, start, **replacements):
        commands = documented(start)
        for placeholder, value in replacements.items():
            commands = commands.replace(placeholder, value)
        return [self.kubectl(*shlex.split(line)[1:]).stdout for line in commands.splitlines()]

    def pods(self, name="nodeagent"):
        return self.node.api.get(f"/api/v1/namespaces/nodeagent/pods?labelSelector={LABEL}%3D{name}")["items"]

    def container_status(self, name="nodeagent"):
        (pod,) = self.pods(name)
        return pod["status"]["containerStatuses"][0]

    def wait_until_ready(self, name="nodeagent"):
        self.kubectl("-n", "nodeagent", "rollout", "status", f"daemonset/{name}", "--timeout=100s")

    def clear(self):
        """Leave the node as if the agent had never run on it."""
        installed = ("daemonset/nodeagent", "daemonset/nodeagent-canary", "configmap/nodeagent")
        self.kubectl("-n", "nodeagent", "delete", "--ignore-not-found", *installed)
        wait_until(lambda: not self.pods() and not self.pods("nodeagent-canary"), "the pods to end")
        self.node.forget()


@pytest.fixture(scope="module")
def current_cluster(container_host, images):
    return Cluster(container_host(canary=True), images)


@pytest.fixture
def cluster(current_cluster):
    yield current_cluster
    current_cluster.clear()


def test_a_pod_that_starts_on_a_broken_node_names_the_cause(cluster):
    with inject(cluster.node, "flow-loop"):
        cluster.apply("daemonset")
        report = wait_for_report(cluster.node, names_first("OVSTranslationLoop"))
        assert (checks(report)["service_vip"], checks(report)["api_access"]) == ("failing", "ok")
        cluster.wait_until_ready()
    wait_for_report(cluster.node, lambda report: checks(report)["service_vip"] == "ok")
    assert cluster.container_status()["restartCount"] == 0


def pods_get_through(report):
    return is_healthy(report) and checks(report)["pod_service_vip"] == checks(report)["pod_dns"] == "ok"


def test_the_shipped_canary_fails_recovers_and_is_replaced(cluster):
    node, inside = cluster.node, cluster.kubelet.networked_pod.inside
    cluster.apply("daemonset", canary=True)
    wait_for_report(node, pods_get_through)
    (pod,) = cluster.pods("nodeagent-canary")
    assert pod["status"]["podIP"] == str(cluster.kubelet.networked_pod.addresses[0])
    status = cluster.kubectl("-n", "nodeagent", "exec", pod["metadata"]["name"], "--", "cat", "/proc/1/status").stdout
    process = {name: value.split() for name, _, value in (line.partition(":") for line in status.splitlines())}
    assert (process["Uid"][0], int(process["CapEff"][0], 16)) == ("65532", 0)
    assert int(process["VmHWM"][0]) <= 22 << 10

    with inject(node, "dns-blocked"):
        wait_for_report(node, lambda report: reasons(report) == ["ClusterDNSUnreachable"])
    wait_for_report(node, pods_get_through)

    node.run(*inside, "ip", "route", "delete", "default")
    report = wait_for_report(node, lambda report: reasons(report)[:1] == ["PodCannotReachVIP"])
    assert (report["node_status"], checks(report)["service_vip"]) == ("critical", "ok")
    assert cluster.container_status("nodeagent-canary")["restartCount"] == 0
    fix = next(step["command"] for step in report["findings"][0]["next_steps"] if step["disruptive"])
    cluster.kubectl(*shlex.split(fix)[1:])
    report = wait_for_report(node, pods_get_through)
    assert cluster.pods("nodeagent-canary")[0]["metadata"]["uid"] != pod["metadata"]["uid"]
    assert "LocalPodUnreachable" not in {entry["reason"] for entry in report["history"]}


@pytest.mark.parametrize("folder", ["daemonset", "daemonset/overlays/openshift"])
def test_the_canary_passes_the_restricted_level_and_the_agent_does_not(cluster, folder):
    namespace = f"restricted-{folder.rpartition('/')[2]}"
    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    cluster.node.api.create("/api/v1/namespaces", {"metadata": {"name": namespace, "labels": labels}})
    results = {}
    for item in yaml.safe_load_all(cluster.kubectl("kustomize", CHECKOUT / folder).stdout):
        if item["kind"] == "PriorityClass":
            cluster.kubectl("apply", "-f", "-", stdin=json.dumps(item))
        if item["kind"] == "DaemonSet":
            name, spec = item["metadata"]["name"], item["spec"]["template"]["spec"]
            cluster.kubectl("-n", namespace, "create", "serviceaccount", spec["serviceAccountName"])
            pod = json.dumps({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec})
            dry_run = ("-n", namespace, "create", "--dry-run=server", "-o", "json", "-f", "-")
            results[name] = cluster.kubectl(*dry_run, stdin=pod, check=False)
    assert (results["nodeagent-canary"].returncode, results["nodeagent-canary"].stderr) == (0, "")
    assert json.loads(results["nodeagent-canary"].stdout)["spec"]["preemptionPolicy"] == "Never"
    assert 'violates PodSecurity "restricted' in results["nodeagent"].stderr


def test_an_upgrade_from_the_first_release_is_one_apply_and_keeps_the_state(cluster):
    """The manifests and the state file are that release's. Its image is not at hand, so today's stands in."""
    node, state = cluster.node, (STORED / "state-1.json").read_text()
    released = (STORED / "manifests-0.1.0.yaml").read_text().replace("registry.example.com/nodeagent:latest", IMAGE)
    node.write("/var/lib/nodeagent/state.json", state)
    cluster.kubectl("apply", "-f", "-", stdin=released)
    cluster.wait_until_ready()
    (before,) = cluster.pods()

    cluster.apply("daemonset", canary=True)
    cluster.wait_until_ready()
    wait_for_report(node, lambda report: checks(report)["pod_service_vip"] == checks(report)["pod_dns"] == "ok")
    assert [pod["metadata"]["uid"] for pod in cluster.pods()] != [before["metadata"]["uid"]]
    history = node.run("curl", "--fail", "localhost:9068/history").stdout
    assert json.loads(state)["memory"]["history"][0]["summary"] in history


def test_the_pod_recovers_when_ovs_makes_its_run_folder_anew(cluster):
    node = cluster.node
    cluster.apply("daemonset")
    wait_for_report(node, is_healthy)
    node.ovs.vswitchd.kill()
    node.ovs.database.kill()
    node.run("sh", "-c", "rm -r /run/openvswitch && mkdir -p /run/openvswitch")
    node.ovs.database.start()
    node.restart_vswitchd()
    node.wait_until_healthy()

    wait_until(lambda: cluster.container_status()["restartCount"], "the kubelet to restart the agent")
    assert cluster.container_status()["lastState"]["terminated"]["exitCode"] == 75
    wait_for_report(node, lambda report: checks(report)["ovs_vswitchd"] == checks(report)["ovsdb_server"] == "ok")


def test_the_documented_roles_let_a_group_run_fleet_and_exec_gives_a_report(cluster, tmp_path):
    control_plane = cluster.node.control_plane
    cluster.apply("daemonset")
    cluster.wait_until_ready()
    wait_for_report(cluster.node, is_healthy)
    pair = control_plane.authority.issue("oncall", "/O=oncall/CN=oncall")
    server = f"https://{control_plane.addresses[0]}:6443"
    user = {"client-certificate": str(pair.certificate), "client-key": str(pair.key)}
    (tmp_path / "kubeconfig").write_text(control_plane.authority.kubeconfig(server, user))

    def fleet():
        return control_plane.run("nodeagent", "fleet", "--kubeconfig", tmp_path / "kubeconfig", check=False)

    assert fleet().returncode == 3
    cluster.run_documented("kubectl create clusterrolebinding", GROUP="oncall")
    wait_until(lambda: fleet().returncode == 0, "fleet to find every node ok", interval=1)

    (report,) = cluster.run_documented("kubectl -n nodeagent exec", POD=cluster.pods()[0]["metadata"]["name"])
    assert "w0" in report


def test_the_minimal_overlay_still_finds_a_recreated_node(cluster):
    cluster.apply("daemonset/overlays/minimal")
    report = wait_for_report(cluster.node, lambda report: report["status"] == "ok")
    assert checks(report)["ovs_vswitchd"] in ("skipped", "unknown")
    with inject(cluster.node, "node-recreated"):
        wait_for_report(cluster.node, lambda report: reasons(report)[:1] == ["ManagementPortSubnetMismatch"])


def define_kinds(cluster, objects):
    """Let the API server store the kinds that OpenShift and the Prometheus operator add."""
    for item in objects:
        group, _, version = item["apiVersion"].partition("/")
        if group not in ("security.openshift.io", "monitoring.coreos.com"):
            continue
        plural = item["kind"].lower().removesuffix("s") + "s"
        schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
        spec = {
            "group": group,
            "scope": "Cluster" if item["kind"] == "SecurityContextConstraints" else "Namespaced",
            "names": {"kind": item["kind"], "plural": plural},
            "versions": [{"name": version, "served": True, "storage": True, "schema": schema}],
        }
        definition = {"metadata": {"name": f"{plural}.{group}"}, "spec": spec}
        cluster.node.api.create("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", definition)
    cluster.kubectl("wait", "--for=condition=Established", "customresourcedefinitions", "--all")


def test_the_openshift_overlay_serves_tls_to_its_monitor_and_plain_http_on_loopback(cluster):
    node, authority = cluster.node, cluster.node.control_plane.authority
    objects = list(yaml.safe_load_all(cluster.kubectl("kustomize", CHECKOUT / "daemonset/overlays/openshift").stdout))
    define_kinds(cluster, objects)
    by_kind = {item["kind"]: item for item in objects}
    # What the service CA would do.
    service = by_kind["Service"]["metadata"]
    pair = authority.issue("serving", "/CN=serving", f"DNS:{service['name']}.{service['namespace']}.svc")
    secret = service["annotations"]["service.beta.openshift.io/serving-cert-secret-name"]
    cluster.apply("daemonset/overlays/openshift")
    cluster.kubectl("-n", "nodeagent", "create", "secret", "tls", secret, "--cert", pair.certificate, "--key", pair.key)
    cluster.wait_until_ready()
    wait_for_report(node, is_healthy)

    (endpoint,) = by_kind["PodMonitor"]["spec"]["podMetricsEndpoints"]
    name = endpoint["tlsConfig"]["serverName"]
    scrape = ["curl", "--fail", "--cacert", authority.root.certificate, "--resolve", f"{name}:9068:{node.plan.address}"]
    metrics = node.control_plane.run(*scrape, f"{endpoint['scheme']}://{name}:9068/metrics").stdout
    assert 'nodeagent_status{status="ok"} 1' in metrics


def test_the_optional_components_add_the_processes_and_the_api_servers_address(cluster, tmp_path):
    shutil.copytree(CHECKOUT / "daemonset", tmp_path / "daemonset")
    overlay = tmp_path / "daemonset/overlays/minimal"
    with (overlay / "kustomization.yaml").open("a") as kustomization:
        kustomization.write("  - ../../components/host-pid\n  - ../../components/apiserver-url\n")
    with inject(cluster.node, "vip-blackholed"):
        cluster.apply(overlay)
        wanted = {"ovs_processes": "ok", "api_access": "ok", "service_vip": "failing"}
        wait_for_report(cluster.node, lambda report: wanted.items() <= checks(report).items())


def test_a_debug_pod_with_a_useless_token_uses_the_kubelets_credentials(cluster):
    oc, _, command = documented("oc debug").partition(" -- ")
    container = {
        "name": "debug",
        "image": oc.partition("--image=")[2],
        "imagePullPolicy": "Never",
        "command": [*shlex.split(command), "-o", "json"],
        "securityContext": {"privileged": True, "runAsUser": 0},
        "volumeMounts": [{"name": "host", "mountPath": "/host"}],
    }
    spec = {
        "nodeName": "w0",
        "hostNetwork": True,
        "hostPID": True,
        "restartPolicy": "Never",
        "containers": [container],
        "volumes": [{"name": "host", "hostPath": {"path": "/", "type": "Directory"}}],
    }
    api, pods = cluster.node.api, "/api/v1/namespaces/default/pods"
    with inject(cluster.node, "flow-loop"):
        api.create(pods, {"metadata": {"name": "debug"}, "spec": spec})
        wait_until(lambda: api.get(f"{pods}/debug")["status"]["phase"] in ("Succeeded", "Failed"), "the pod to end")
    report = json.loads(cluster.kubectl("logs", "debug").stdout)
    assert names_first("OVSTranslationLoop")(report), report
    (access,) = (check for check in report["checks"] if check["name"] == "api_access")
    assert "kubelet" in access["detail"]


def test_an_old_release_gets_the_api_servers_address_from_the_config_map(container_host, images):
    node = container_host(layout="old")
    node.path(API_SERVER_FILE).unlink()
    cluster = Cluster(node, images)
    with inject(node, "node-recreated"):
        cluster.apply("daemonset")
        cluster.wait_until_ready()
        wait_for_report(node, lambda report: "node_subnet" in unknown_checks(report))
        cluster.run_documented("kubectl -n nodeagent create configmap", CLUSTER_DOMAIN="lab.test")
        wait_for_report(node, names_first("ManagementPortSubnetMismatch"))
    assert not node.path(API_SERVER_FILE).exists()
