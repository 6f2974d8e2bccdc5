"""What every overlay and every combination of components must ask for, and must never."""

import itertools
import os
import re
import shutil
from pathlib import PurePosixPath

import pytest
import yaml

from lab.deploy.kustomize import COMPONENTS, INSTALLS, MANIFESTS, for_site, kustomize
from nodeagent import __version__

CANARY = "nodeagent-canary"
SECRETS = ("/var/lib/kubelet/kubeconfig", "/etc/kubernetes/kubeconfig", "/run/crio/crio.sock")
NAMESPACE, REPOSITORY = "net-watch", "mirror.example.com:5000/tools/agent"
IMAGE = f"{REPOSITORY}:{__version__}"
# The audit's objects are patched by one other component alone, so it does not double the combinations.
_OF_THE_AGENT = [name for name in COMPONENTS if name != "audit"]
COMBINATIONS = [chosen for size in range(len(COMPONENTS)) for chosen in itertools.combinations(_OF_THE_AGENT, size)]
COMBINATIONS += [("audit",), tuple(COMPONENTS)]
CONSTRAINT = "SecurityContextConstraints"


def parsed(text):
    return list(yaml.load_all(text, yaml.CSafeLoader))


def with_components(*names):
    return parsed(for_site(MANIFESTS, REPOSITORY, NAMESPACE, names))


def values_of(key, tree):
    """At any depth, so that a new kind of object is covered too."""
    if isinstance(tree, dict):
        yield from ([tree[key]] if key in tree else [])
        tree = list(tree.values())
    if isinstance(tree, list):
        for branch in tree:
            yield from values_of(key, branch)


def kinds(objects):
    return {item["kind"] for item in objects}


def only(kind, objects, name="nodeagent"):
    (item,) = (item for item in objects if (item["kind"], item["metadata"]["name"]) == (kind, name))
    return item


def pod_of(objects, name="nodeagent"):
    return only("DaemonSet", objects, name)["spec"]["template"]["spec"]


def host_paths(pod):
    return {volume["name"]: volume["hostPath"]["path"] for volume in pod["volumes"] if "hostPath" in volume}


@pytest.fixture(scope="module", params=INSTALLS)
def objects(request):
    return parsed(for_site(INSTALLS[request.param], REPOSITORY, NAMESPACE))


def test_the_roles_only_read(objects):
    rules = [rule for item in objects if item["kind"] in ("Role", "ClusterRole") for rule in item["rules"]]
    rules = [rule for rule in rules if (rule["verbs"], rule.get("resourceNames")) != (["use"], ["nodeagent"])]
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
    on_openshift = CONSTRAINT in kinds(objects)
    assert ("runAsUser" in container["securityContext"]) != on_openshift
    selector = only("DaemonSet", objects, CANARY)["spec"]["selector"]
    policy = only("NetworkPolicy", objects, CANARY)["spec"]
    (egress,) = policy.pop("egress")
    assert policy == {"podSelector": selector, "policyTypes": ["Ingress", "Egress"]}
    # The ports behind the VIPs of the API and of DNS, on OpenShift and elsewhere, at whatever address.
    allowed = {(port["protocol"], port["port"]) for port in egress.pop("ports")}
    assert allowed >= {("TCP", 6443), ("TCP", 443), ("UDP", 5353), ("UDP", 53)}
    assert not egress


@pytest.mark.parametrize("name", ["nodeagent", CANARY])
def test_a_rollout_takes_a_tenth_of_the_nodes_at_a_time(objects, name):
    assert only("DaemonSet", objects, name)["spec"]["updateStrategy"] == {"rollingUpdate": {"maxUnavailable": "10%"}}


@pytest.mark.parametrize("install", ["minimal", "openshift-minimal"])
def test_the_minimal_overlays_have_no_socket_pod_log_or_raw_packets(install):
    objects = parsed(kustomize(INSTALLS[install]))
    pod = pod_of(objects)
    assert set(host_paths(pod).values()) == {"/var/lib/nodeagent", "/var/log/openvswitch"}
    assert pod["containers"][0]["securityContext"]["capabilities"]["add"] == ["DAC_OVERRIDE"]
    assert (CONSTRAINT in kinds(objects)) == ("openshift" in install)


def check_the_two_settings(objects):
    assert set(values_of("image", objects)) == {IMAGE}
    assert set(values_of("namespace", objects)) == {NAMESPACE}
    only("Namespace", objects, NAMESPACE)
    cluster_wide = ("Namespace", "ClusterRole", "ClusterRoleBinding", "PriorityClass", CONSTRAINT)
    assert all("namespace" in item["metadata"] for item in objects if item["kind"] not in cluster_wide)
    for subject in itertools.chain(*values_of("subjects", objects)):
        assert only("ServiceAccount", objects, subject["name"])["metadata"]["namespace"] == subject["namespace"]
    # Inside a longer value: a user's name, a host's, an argument, or a variable that was not filled in.
    inside = r"serviceaccount:nodeagent:|\.nodeagent\.svc|(-n|-namespace)(=| |', ')nodeagent\b|\$\(NODEAGENT_"
    assert not re.search(inside, str(objects))
    for variable in itertools.chain(*values_of("env", objects)):
        if variable["name"].endswith("NAMESPACE"):
            assert variable["valueFrom"] == {"fieldRef": {"fieldPath": "metadata.namespace"}}
    assert "NODEAGENT_CANARY_NAMESPACE" in values_of("name", pod_of(objects))


def check_the_constraint_allows_just_what_the_pod_asks_for(objects):
    constraint, pod = only(CONSTRAINT, objects), pod_of(objects)
    annotations = only("DaemonSet", objects)["spec"]["template"]["metadata"]["annotations"]
    assert annotations["openshift.io/required-scc"] == constraint["metadata"]["name"]
    binding = only("RoleBinding", objects, "nodeagent-scc")
    assert [subject["name"] for subject in binding["subjects"]] == [pod["serviceAccountName"]]
    (rule,) = only("Role", objects, binding["roleRef"]["name"])["rules"]
    assert (rule["verbs"], rule["resourceNames"]) == (["use"], [constraint["metadata"]["name"]])
    assert constraint["allowedCapabilities"] == pod["containers"][0]["securityContext"]["capabilities"]["add"]
    assert constraint["allowHostPID"] == pod.get("hostPID", False)
    # The service account's token arrives in a projected volume.
    assert set(constraint["volumes"]) == {key for volume in pod["volumes"] for key in volume} - {"name"} | {"projected"}
    assert constraint["allowHostNetwork"] and constraint["allowHostPorts"] and constraint["allowHostDirVolumePlugin"]
    assert not constraint["allowPrivilegedContainer"]
    # The default constraint, which admits every other pod, refuses a fixed user.
    assert list(values_of("runAsUser", [item for item in objects if item is not constraint])) == [0]


def check_the_monitor_speaks_as_the_agent_does(objects):
    (endpoint,) = only("PodMonitor", objects)["spec"]["podMetricsEndpoints"]
    if "NODEAGENT_WEB_CONFIG_FILE" in values_of("name", pod_of(objects)):
        only("Service", objects)
        assert (endpoint["scheme"], endpoint["tlsConfig"]["serverName"]) == ("https", f"nodeagent.{NAMESPACE}.svc")
    else:
        assert endpoint.keys().isdisjoint({"scheme", "tlsConfig"})


def check_the_audit_runs_as_a_reader(objects):
    pod = only("CronJob", objects, "nodeagent-audit")["spec"]["jobTemplate"]["spec"]["template"]["spec"]
    assert pod.keys().isdisjoint({"hostNetwork", "hostPID", "volumes"})
    assert ("runAsUser" in pod["containers"][0]["securityContext"]) != (CONSTRAINT in kinds(objects))
    for kind in ("Role", "ClusterRole"):
        binding = only(f"{kind}Binding", objects, "nodeagent-audit")
        assert (binding["roleRef"]["kind"], binding["roleRef"]["name"]) == (kind, "nodeagent-reader")
        assert [subject["name"] for subject in binding["subjects"]] == [pod["serviceAccountName"]]


@pytest.mark.parametrize("components", COMBINATIONS, ids=lambda names: "+".join(names) or "none")
def test_every_combination_of_components_works(components):
    objects = with_components(*components)
    pod = pod_of(objects)
    check_the_two_settings(objects)
    assert {mount["name"] for mount in pod["containers"][0]["volumeMounts"]} == {one["name"] for one in pod["volumes"]}
    assert pod.get("hostPID", False) == ("host-pid" in components)
    assert ("ovs-run" in host_paths(pod)) != ("minimal" in components)
    assert ("apiserver-url" in host_paths(pod)) == ("apiserver-url" in components)
    assert pod["nodeSelector"] == pod_of(objects, CANARY)["nodeSelector"]
    assert ("nodeagent" in pod["nodeSelector"]) == ("staged" in components)
    assert ("nodeagent-audit" in values_of("name", objects)) == ("audit" in components)
    for component, added, check in (
        ("audit", {"CronJob"}, check_the_audit_runs_as_a_reader),
        ("openshift", {CONSTRAINT, "Service"}, check_the_constraint_allows_just_what_the_pod_asks_for),
        ("prometheus-operator", {"PodMonitor", "PrometheusRule"}, check_the_monitor_speaks_as_the_agent_does),
    ):
        assert kinds(objects) & added == (added if component in components else set())
        if component in components:
            check(objects)
            for volume in pod["volumes"]:
                assert "configMap" not in volume or only("ConfigMap", objects, volume["configMap"]["name"])


def test_the_order_of_components_does_not_matter():
    """Reversing the whole list reverses every pair."""

    def lines(components):
        return sorted(for_site(MANIFESTS, REPOSITORY, NAMESPACE, components).splitlines())

    assert lines(COMPONENTS) == lines(COMPONENTS[::-1])


def test_the_two_settings_work_on_top_of_an_overlay(objects):
    check_the_two_settings(objects)


def test_the_two_settings_work_in_the_base(tmp_path):
    copy = shutil.copytree(MANIFESTS, tmp_path / "daemonset")
    base = (copy / "base/kustomization.yaml").read_text()
    base = base.replace("namespace: nodeagent", f"namespace: {NAMESPACE}")
    (copy / "base/kustomization.yaml").write_text(base.replace("newName: nodeagent", f"newName: {REPOSITORY}"))
    with (copy / "kustomization.yaml").open("a") as kustomization:
        yaml.safe_dump({"components": [f"components/{name}" for name in COMPONENTS]}, kustomization)
    objects = parsed(kustomize(copy))
    check_the_two_settings(objects)
    assert "namespace" not in only(CONSTRAINT, objects)["metadata"]


@pytest.mark.parametrize("install", ["default", "openshift"])
def test_the_manuals_patch_for_systemd_leaves_the_canary_and_the_reader(install, tmp_path):
    manual = (MANIFESTS.parent / "docs/install.md").read_text()
    patch = manual.partition("\n## systemd\n")[2].partition("```yaml\n")[2].partition("```")[0]
    (tmp_path / "kustomization.yaml").write_text(
        f"resources: [{os.path.relpath(INSTALLS[install], tmp_path)}]\n{patch}"
    )
    objects = parsed(kustomize(tmp_path))
    assert [item["metadata"]["name"] for item in objects if item["kind"] == "DaemonSet"] == [CANARY]
    only("ServiceAccount", objects, "nodeagent-reader")
