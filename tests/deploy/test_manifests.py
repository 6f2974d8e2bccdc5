"""What every overlay must ask for, and must never."""

import subprocess
from pathlib import PurePosixPath

import pytest
import yaml

from lab import programs
from lab.programs.wheels import CHECKOUT

FOLDERS = [CHECKOUT / "daemonset", *sorted((CHECKOUT / "daemonset/overlays").iterdir())]
CANARY = "nodeagent-canary"
SECRETS = ("/var/lib/kubelet/kubeconfig", "/etc/kubernetes/kubeconfig", "/run/crio/crio.sock")


def render(folder):
    result = subprocess.run([programs.find("kubectl"), "kustomize", folder], capture_output=True, check=True)
    return list(yaml.safe_load_all(result.stdout))


def only(kind, objects, name="nodeagent"):
    (item,) = (item for item in objects if (item["kind"], item["metadata"]["name"]) == (kind, name))
    return item


def pod_of(objects, name="nodeagent"):
    return only("DaemonSet", objects, name)["spec"]["template"]["spec"]


def host_paths(pod):
    return {volume["name"]: volume["hostPath"]["path"] for volume in pod["volumes"] if "hostPath" in volume}


@pytest.fixture(scope="module", params=FOLDERS, ids=lambda folder: folder.name)
def objects(request):
    return render(request.param)


def test_the_roles_only_read(objects):
    rules = [rule for item in objects if item["kind"] in ("Role", "ClusterRole") for rule in item["rules"]]
    others = [rule for rule in rules if not {"get", "list", "watch"}.issuperset(rule["verbs"])]
    assert sorted((rule["resources"], rule["verbs"], rule.get("resourceNames")) for rule in others) == [
        (["serviceaccounts/token"], ["create"], ["nodeagent-reader"]),
        (["tokenreviews"], ["create"], None),
    ]
    assert {resource for rule in rules for resource in rule["resources"]}.isdisjoint({"*", "secrets", "nodes/proxy"})
    assert all(rule["resourceNames"] for rule in rules if "configmaps" in rule["resources"])


def test_the_pod_is_confined(objects):
    pod = pod_of(objects)
    (container,) = pod["containers"]
    context = container["securityContext"]
    assert not (context.get("privileged") or context["allowPrivilegeEscalation"] or pod.get("hostPID"))
    assert context["readOnlyRootFilesystem"]
    assert context["capabilities"]["drop"] == ["ALL"]
    assert set(context["capabilities"]["add"]) <= {"DAC_OVERRIDE", "NET_RAW"}
    for path in host_paths(pod).values():
        assert not any(PurePosixPath(secret).is_relative_to(path) for secret in SECRETS)
    assert [mount["name"] for mount in container["volumeMounts"] if not mount.get("readOnly")] == ["state"]


@pytest.mark.parametrize("name", ["nodeagent", CANARY])
def test_each_daemonset_selects_its_own_pods_by_the_released_label(objects, name):
    """A selector cannot be changed by an upgrade."""
    spec = only("DaemonSet", objects, name)["spec"]
    assert spec["selector"] == {"matchLabels": {"app.kubernetes.io/name": name}}
    assert spec["template"]["metadata"]["labels"] == spec["selector"]["matchLabels"]


@pytest.mark.parametrize(("name", "limit"), [("nodeagent", "256Mi"), (CANARY, "64Mi")])
def test_memory_is_limited_and_cpu_is_not(objects, name, limit):
    assert pod_of(objects, name)["containers"][0]["resources"]["limits"] == {"memory": limit}


def test_the_canary_is_an_ordinary_pod_that_nothing_may_call(objects):
    pod = pod_of(objects, CANARY)
    (container,) = pod["containers"]
    assert container["image"] == pod_of(objects)["containers"][0]["image"]
    assert pod.keys().isdisjoint({"hostNetwork", "hostPID", "volumes", "dnsPolicy"})
    assert only("PriorityClass", objects, pod["priorityClassName"])["preemptionPolicy"] == "Never"
    assert not any(key.endswith("Probe") for key in container)
    assert (pod["automountServiceAccountToken"], pod["tolerations"]) == (False, [{"operator": "Exists"}])
    assert pod["serviceAccountName"] == only("ServiceAccount", objects, CANARY)["metadata"]["name"]
    assert CANARY not in {subject["name"] for item in objects for subject in item.get("subjects", ())}
    on_openshift = any(item["kind"] == "SecurityContextConstraints" for item in objects)
    assert ("runAsUser" in container["securityContext"]) != on_openshift
    selector = only("DaemonSet", objects, CANARY)["spec"]["selector"]
    policy = only("NetworkPolicy", objects, CANARY)["spec"]
    (egress,) = policy.pop("egress")
    assert policy == {"podSelector": selector, "policyTypes": ["Ingress", "Egress"]}
    # The ports behind the VIPs of the API and of DNS, on OpenShift and elsewhere, at whatever address.
    allowed = {(port["protocol"], port["port"]) for port in egress.pop("ports")}
    assert allowed >= {("TCP", 6443), ("TCP", 443), ("UDP", 5353), ("UDP", 53)}
    assert not egress


def test_everything_but_the_cluster_wide_kinds_is_in_the_agents_namespace(objects):
    cluster_wide = ("Namespace", "ClusterRole", "ClusterRoleBinding", "PriorityClass", "SecurityContextConstraints")
    assert {item["metadata"].get("namespace") for item in objects if item["kind"] not in cluster_wide} == {"nodeagent"}
    assert {item["metadata"].get("namespace") for item in objects if item["kind"] in cluster_wide} == {None}


def test_the_minimal_overlay_has_no_socket_pod_log_or_raw_packets():
    pod = pod_of(render(CHECKOUT / "daemonset/overlays/minimal"))
    assert set(host_paths(pod).values()) == {"/var/lib/nodeagent", "/var/log/openvswitch"}
    assert pod["containers"][0]["securityContext"]["capabilities"]["add"] == ["DAC_OVERRIDE"]


def test_the_security_context_constraint_allows_what_the_pod_asks_for():
    objects = render(CHECKOUT / "daemonset/overlays/openshift")
    constraint, pod = only("SecurityContextConstraints", objects), pod_of(objects)
    annotations = only("DaemonSet", objects)["spec"]["template"]["metadata"]["annotations"]
    assert annotations["openshift.io/required-scc"] == constraint["metadata"]["name"]
    assert constraint["users"] == [f"system:serviceaccount:nodeagent:{pod['serviceAccountName']}"]
    assert constraint["allowedCapabilities"] == pod["containers"][0]["securityContext"]["capabilities"]["add"]
    # The service account's token arrives in a projected volume.
    assert set(constraint["volumes"]) == {key for volume in pod["volumes"] for key in volume} - {"name"} | {"projected"}
    assert constraint["allowHostNetwork"] and constraint["allowHostPorts"] and constraint["allowHostDirVolumePlugin"]
    assert not constraint["allowPrivilegedContainer"]
