"""The shipped manifests under a real kubelet, with their own service account, mounts and capabilities."""

import json
import shlex
import subprocess

import pytest
import yaml

from lab.agent import reasons, unknown_checks
from lab.deploy import released
from lab.deploy.deployed import checks, is_healthy, names_first, wait_for_report
from lab.deploy.kubelet import Kubelet
from lab.deploy.kustomize import INSTALLS, for_site, kustomize
from lab.deploy.manual import documented
from lab.deploy.podman import IMAGE
from lab.faults import inject
from lab.programs.wheels import CHECKOUT
from lab.waiting import wait_until

API_SERVER_FILE = "/etc/kubernetes/apiserver-url.env"
LABEL = "app.kubernetes.io/name"


class Cluster:
    def __init__(self, node, images):
        self.node = node
        self.kubelet = Kubelet(node, images)
        self.kubectl = self.kubelet.kubectl
        self.namespace = "nodeagent"

    def apply(self, install="default", namespace="nodeagent", components=(), canary=False):
        self.apply_rendered(for_site(INSTALLS[install], IMAGE, namespace, components), namespace, canary)

    def apply_rendered(self, manifests, namespace="nodeagent", canary=False):
        self.namespace = namespace
        selection = () if canary else ("--selector", f"{LABEL}!=nodeagent-canary")
        self.kubectl("apply", "-f", "-", *selection, stdin=manifests)

    def run_documented(self, start, **replacements):
        commands = documented(start)
        for placeholder, value in replacements.items():
            commands = commands.replace(placeholder, value)
        return [self.kubectl(*shlex.split(line)[1:]).stdout for line in commands.splitlines()]

    def pods(self, name="nodeagent"):
        return self.node.api.get(f"/api/v1/namespaces/{self.namespace}/pods?labelSelector={LABEL}%3D{name}")["items"]

    def container_status(self, name="nodeagent"):
        (pod,) = self.pods(name)
        return pod["status"]["containerStatuses"][0]

    def wait_until_ready(self, name="nodeagent"):
        self.kubectl("-n", self.namespace, "rollout", "status", f"daemonset/{name}", "--timeout=100s")

    def clear(self):
        """Leave the node as if the agent had never run on it."""
        installed = ("daemonset/nodeagent", "daemonset/nodeagent-canary", "configmap/nodeagent")
        self.kubectl("-n", self.namespace, "delete", "--ignore-not-found", *installed)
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
        cluster.apply()
        report = wait_for_report(cluster.node, names_first("OVSTranslationLoop"))
        assert (checks(report)["service_vip"], checks(report)["api_access"]) == ("failing", "ok")
        cluster.wait_until_ready()
    wait_for_report(cluster.node, lambda report: checks(report)["service_vip"] == "ok")
    assert cluster.container_status()["restartCount"] == 0


def pods_get_through(report):
    return is_healthy(report) and checks(report)["pod_service_vip"] == checks(report)["pod_dns"] == "ok"


def test_the_shipped_canary_fails_recovers_and_is_replaced_in_another_namespace(cluster):
    node, inside = cluster.node, cluster.kubelet.networked_pod.inside
    cluster.apply(namespace="net-watch", canary=True)
    wait_for_report(node, pods_get_through)
    (pod,) = cluster.pods("nodeagent-canary")
    assert pod["status"]["podIP"] == str(cluster.kubelet.networked_pod.addresses[0])
    status = cluster.kubectl("-n", "net-watch", "exec", pod["metadata"]["name"], "--", "cat", "/proc/1/status").stdout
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


@pytest.mark.parametrize("install", ["default", "openshift"])
def test_the_canary_passes_the_restricted_level_and_the_agent_does_not(cluster, install):
    namespace = f"restricted-{install}"
    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    cluster.node.api.create("/api/v1/namespaces", {"metadata": {"name": namespace, "labels": labels}})
    results = {}
    for item in yaml.safe_load_all(kustomize(INSTALLS[install])):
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


def test_an_upgrade_from_the_last_release_and_the_way_back_keep_the_state(cluster, tmp_path):
    node, manifests = cluster.node, released.extract("daemonset", tmp_path)

    def settled_on(image):
        """The faults in the agent's history."""
        for name in ("nodeagent", "nodeagent-canary"):
            cluster.wait_until_ready(name)
            assert [pod["spec"]["containers"][0]["image"] for pod in cluster.pods(name)] == [image]
        report = wait_for_report(node, pods_get_through)
        # Only the newer code has this page.
        status = node.run("curl", "-so", "/dev/null", "-w", "%{http_code}", "localhost:9068/incidents").stdout
        assert status == ("200" if image == IMAGE else "404")
        return {entry["reason"] for entry in report["history"]}

    old_image = f"{released.REPOSITORY}:{released.TAG}"
    cluster.apply_rendered(
        kustomize(manifests).replace("registry.example.com/nodeagent", released.REPOSITORY), canary=True
    )
    assert "ManagementPortDown" not in settled_on(old_image)
    with inject(node, "mp0-down"):
        wait_for_report(node, lambda report: "ManagementPortDown" in reasons(report))
    assert "ManagementPortDown" in settled_on(old_image)

    cluster.apply(canary=True)
    assert "ManagementPortDown" in settled_on(IMAGE)
    cluster.run_documented("oc -n nodeagent rollout undo")
    assert "ManagementPortDown" in settled_on(old_image)


def test_the_pod_recovers_when_ovs_makes_its_run_folder_anew(cluster):
    node = cluster.node
    cluster.apply()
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
    cluster.apply()
    cluster.wait_until_ready()
    wait_for_report(cluster.node, is_healthy)
    pair = control_plane.authority.issue("oncall", "/O=oncall/CN=oncall")
    server = f"https://{control_plane.addresses[0]}:6443"
    user = {"client-certificate": str(pair.certificate), "client-key": str(pair.key)}
    (tmp_path / "kubeconfig").write_text(control_plane.authority.kubeconfig(server, user))

    def fleet():
        return control_plane.run("nodeagent", "fleet", "--kubeconfig", tmp_path / "kubeconfig", check=False)

    assert fleet().returncode == 3
    cluster.run_documented("kubectl create clusterrolebinding", GROUP="oncall", **{"-reader": "-fleet"})
    wait_until(lambda: fleet().returncode == 0, "fleet to find every node ok", interval=1)

    (report,) = cluster.run_documented("kubectl -n nodeagent exec", POD=cluster.pods()[0]["metadata"]["name"])
    assert "w0" in report


def test_the_minimal_overlay_still_finds_a_recreated_node(cluster):
    cluster.apply("minimal")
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


def test_the_documented_openshift_install_goes_in_stages_and_serves_tls_to_its_monitor(cluster, tmp_path):
    node, authority = cluster.node, cluster.node.control_plane.authority
    (tmp_path / "daemonset").symlink_to(CHECKOUT / "daemonset")
    write_site = (
        documented("mkdir site").partition("oc apply")[0].replace("namespace: nodeagent", "namespace: net-watch")
    )
    subprocess.run(["sh", "-ec", write_site], cwd=tmp_path, check=True)
    manifests = kustomize(tmp_path / "site")
    objects = list(yaml.safe_load_all(manifests))
    define_kinds(cluster, objects)
    by_kind = {item["kind"]: item for item in objects}
    # What the service CA would do.
    service = by_kind["Service"]["metadata"]
    pair = authority.issue("serving", "/CN=serving", f"DNS:{service['name']}.{service['namespace']}.svc")
    secret = service["annotations"]["service.beta.openshift.io/serving-cert-secret-name"]
    cluster.apply_rendered(manifests, "net-watch")
    cluster.kubectl("-n", "net-watch", "create", "secret", "tls", secret, "--cert", pair.certificate, "--key", pair.key)
    runbooks = by_kind["PrometheusRule"]["spec"]["groups"][0]["rules"][0]
    assert runbooks["record"] == ":nodeagent_runbooks:info" and runbooks["labels"]["url"].startswith("https://")
    cluster.kubectl("create", "namespace", "openshift-config-managed")
    cluster.kubectl("apply", "-f", CHECKOUT / "monitoring/openshift-dashboard.yaml")
    may_use = ("auth", "can-i", "use", "securitycontextconstraints.security.openshift.io/nodeagent", "-n", "net-watch")
    for account, answer in (("nodeagent", "yes"), ("default", "no")):
        asked = cluster.kubectl(*may_use, f"--as=system:serviceaccount:net-watch:{account}", check=False)
        assert asked.stdout.strip() == answer

    cluster.wait_until_ready()
    assert cluster.pods() == []
    cluster.run_documented("oc label nodes -l", **{"node-role.kubernetes.io/infra": "kubernetes.io/os=linux"})
    wait_until(cluster.pods, "the labelled node to get an agent")
    cluster.wait_until_ready()
    wait_for_report(node, is_healthy)

    (endpoint,) = by_kind["PodMonitor"]["spec"]["podMetricsEndpoints"]
    name = endpoint["tlsConfig"]["serverName"]
    scrape = ["curl", "--fail", "--cacert", authority.root.certificate, "--resolve", f"{name}:9068:{node.plan.address}"]
    metrics = node.control_plane.run(*scrape, f"{endpoint['scheme']}://{name}:9068/metrics").stdout
    assert 'nodeagent_status{status="ok"} 1' in metrics
    cluster.run_documented("oc label nodes --all nodeagent-")
    wait_until(lambda: not cluster.pods(), "the agent to leave the node")


def test_the_optional_components_add_the_processes_and_the_api_servers_address(cluster):
    with inject(cluster.node, "vip-blackholed"):
        cluster.apply("minimal", components=["host-pid", "apiserver-url"])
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
        cluster.apply()
        cluster.wait_until_ready()
        wait_for_report(node, lambda report: "node_subnet" in unknown_checks(report))
        cluster.run_documented("kubectl -n nodeagent create configmap", CLUSTER_DOMAIN="lab.test")
        wait_for_report(node, names_first("ManagementPortSubnetMismatch"))
    assert not node.path(API_SERVER_FILE).exists()
