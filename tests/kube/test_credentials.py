"""Which credentials are used, against the real API server."""

import time

import pytest

from nodeagent.kube.discovery import certificate_node_name
from nodeagent.sources.kubernetes import mirror, source, view
from tests.kube.cluster import FIRST, SUBNETS

KUBELET = "host/var/lib/kubelet/kubeconfig"
CURRENT = "/var/lib/kubelet/pki/kubelet-client-current.pem"
IN_FILES = {"client-certificate": CURRENT, "client-key": CURRENT}


@pytest.mark.parametrize("form", ["token", "token file", "inline certificate", "certificate files"])
async def test_every_form_of_kubeconfig_reads_the_node(cluster, name, start, write, form):
    write("secrets/token", cluster.token + "\n")
    write("secrets/pair.pem", cluster.kubelet_pem(name))
    user = {
        "token": {"token": cluster.token},
        "token file": {"tokenFile": "secrets/token"},
        "inline certificate": cluster.inline_kubelet(name),
        "certificate files": {"client-certificate": "secrets/pair.pem", "client-key": "secrets/pair.pem"},
    }[form]
    board = await start(name, cluster.kubeconfig(**user), one_shot=True).settle()
    assert board.problems == {None}
    assert board.node.value.node.annotations == {SUBNETS: "first"}
    assert board.api_service.value.vips == ("172.30.0.1:443",)
    assert board.api_service.value.backends == ("192.0.2.2:6443", "192.0.2.3:6443")
    assert abs(board.cluster_time() - time.time()) < 30
    assert cluster.token not in board.describe()


async def test_the_service_account_comes_before_the_kubelet(cluster, name, start, write, service_account):
    service_account(cluster.token)
    write(KUBELET, cluster.kubeconfig(**cluster.inline_kubelet(name)))
    board = await start(name).healthy()
    assert (board.api_session.value.address, board.api_session.value.credentials) == (
        FIRST,
        "the pod's service account",
    )


@pytest.mark.parametrize("fault", ["401", "403", "empty", "another cluster's"])
async def test_found_credentials_yield_to_the_next(cluster, name, start, write, service_account, authority, fault):
    service_account({"403": cluster.useless_token, "empty": ""}.get(fault, "expired"))
    if fault == "another cluster's":
        write("serviceaccount/ca.crt", authority.root.certificate.read_text())
    kubelet = write(KUBELET, cluster.kubeconfig(**cluster.inline_kubelet(name)))
    board = await start(name, one_shot=True).settle()
    assert board.problems == {None}
    assert board.api_session.value.credentials == str(kubelet)


@pytest.mark.parametrize(("status", "hint"), [(401, "Renew"), (403, "role")])
async def test_a_given_kubeconfig_does_not_yield(cluster, name, start, service_account, status, hint):
    service_account(cluster.token)
    token = cluster.useless_token if status == 403 else "an-expired-secret"
    board = await start(name, cluster.kubeconfig(token=token), one_shot=True).settle()
    fact = board.node.fact()
    assert fact.value is None
    assert f"({status})" in fact.problem
    assert hint in fact.hint
    assert token not in board.describe()


async def test_credentials_that_appear_later_are_found(cluster, name, start, write):
    board = await start(name).settle()
    assert board.node.problem == "no credentials for the API were found"
    write(KUBELET, cluster.kubeconfig(**cluster.inline_kubelet(name)))
    await board.healthy()
    assert board.api_address.value.host == "192.0.2.2"


async def test_a_token_is_read_again_when_it_rotates(cluster, name, start, service_account, monkeypatch):
    monkeypatch.setattr(view, "HEARTBEAT_SECONDS", 1)
    service_account(cluster.token)
    board = await start(name, api_server=FIRST).healthy()
    service_account("expired")
    await board.until(lambda: "(401)" in str(board.node.problem))
    assert board.annotation(SUBNETS) == "first", "the last known Node stays"
    service_account(cluster.api.token("default", "nodeagent"))
    await board.healthy()


async def test_a_certificate_rotates_by_an_absolute_link_under_the_host_root(
    cluster, name, start, write, tmp_path, monkeypatch
):
    def rotate(file, node):
        write(f"host/var/lib/kubelet/pki/{file}", cluster.kubelet_pem(node))
        (tmp_path / "link").symlink_to(f"/var/lib/kubelet/pki/{file}")
        (tmp_path / "link").replace(tmp_path / f"host{CURRENT}")

    monkeypatch.setattr(view, "HEARTBEAT_SECONDS", 1)
    write(KUBELET, cluster.kubeconfig(**IN_FILES))
    rotate("1.pem", name)
    assert certificate_node_name(tmp_path / "host", None) == name
    board = await start(name).healthy()
    # Another node's shows that a connection made with the old certificate is not used again.
    rotate("2.pem", "another-node")
    await board.until(lambda: "(403)" in str(board.node.problem))
    rotate("3.pem", name)
    await board.healthy()


async def test_a_token_that_dies_with_the_node_yields_and_is_taken_back(
    cluster, name, start, write, service_account, monkeypatch
):
    def mount_bound_token():
        request = {"spec": {"boundObjectRef": {"apiVersion": "v1", "kind": "Node", "name": name}}}
        issued = cluster.api.create("/api/v1/namespaces/default/serviceaccounts/nodeagent/token", request)
        service_account(issued["status"]["token"])

    monkeypatch.setattr(view, "HEARTBEAT_SECONDS", 1)
    monkeypatch.setattr(source, "RETRY_BEST_SECONDS", 1)
    mount_bound_token()
    kubelet = write(KUBELET, cluster.kubeconfig(**cluster.inline_kubelet(name)))
    board = await start(name).healthy()
    cluster.api.delete(f"/api/v1/nodes/{name}")
    await board.until(lambda: board.node.value.node is None)
    await board.until(lambda: board.api_session.value.credentials == str(kubelet))
    uid = cluster.create_node(name)
    await board.until(lambda: board.node.value.node and board.node.value.node.uid == uid)
    mount_bound_token()
    await board.until(lambda: board.api_session.value.credentials == "the pod's service account")
    await board.healthy()


async def test_credentials_that_may_only_get_the_node_poll_it(cluster, name, start, monkeypatch):
    monkeypatch.setattr(mirror, "POLL_SECONDS", 0.1)
    rbac, metadata = "/apis/rbac.authorization.k8s.io/v1", {"name": name}
    rule = {"apiGroups": [""], "resources": ["nodes"], "verbs": ["get"]}
    cluster.api.create("/api/v1/namespaces/default/serviceaccounts", {"metadata": metadata})
    cluster.api.create(f"{rbac}/clusterroles", {"metadata": metadata, "rules": [rule]})
    subject = {"kind": "ServiceAccount", "namespace": "default", **metadata}
    binding = {"metadata": metadata, "roleRef": {"kind": "ClusterRole", **metadata}, "subjects": [subject]}
    cluster.api.create(f"{rbac}/clusterrolebindings", binding)
    board = start(name, cluster.kubeconfig(token=cluster.api.token("default", name)))
    await board.until(lambda: board.annotation(SUBNETS) == "first" and "may not list pods" in board.pods.problem)
    cluster.annotate(name, "second")
    await board.until(lambda: board.annotation(SUBNETS) == "second")


async def test_microshifts_kubelet_is_found(cluster, name, start, write):
    write("host/var/lib/microshift/resources/kubelet/kubeconfig", cluster.kubeconfig(**cluster.inline_kubelet(name)))
    board = await start(name, one_shot=True).settle()
    assert "microshift" in board.api_session.value.credentials
    assert board.node.value.node
