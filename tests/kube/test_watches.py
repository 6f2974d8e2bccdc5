"""Following the real API server through changes and faults."""

import asyncio
import json
from contextlib import ExitStack

from lab.control_plane import objects
from lab.faults.firewall import filter_input
from nodeagent.kube import client, transport
from nodeagent.kube.errors import Gone
from nodeagent.sources.kubernetes import connector, mirror, view
from tests.kube.cluster import FIRST, SUBNETS

CONTROL_PLANE = {"node-role.kubernetes.io/control-plane": ""}


async def shows_changes(cluster, name, board):
    pod = cluster.create_pod(name)
    cluster.annotate(name, pod.name)
    await board.until(lambda: board.annotation(SUBNETS) == pod.name and pod.name in board.pod_names())
    await board.healthy()


def tracked(board):
    return {item.name: item.uid for item in board.tracked_objects.value or ()}


async def test_a_node_is_followed_through_deletion_with_a_kubelets_credentials(cluster, name, start):
    board = await start(name, cluster.kubeconfig(**cluster.inline_kubelet(name))).healthy()
    await shows_changes(cluster, name, board)
    cluster.api.delete(f"/api/v1/nodes/{name}")
    await board.until(lambda: board.node.value.node is None)
    uid = cluster.create_node(name)
    await board.until(lambda: board.node.value.node and board.node.value.node.uid == uid)
    assert board.problems == {None}


async def test_a_dropped_watch_is_no_problem(cluster, name, start, relays):
    balancer = await relays()
    board = await start(name, cluster.kubeconfig(), api_server=balancer.address).healthy()
    await shows_changes(cluster, name, board)
    balancer.drop()
    await shows_changes(cluster, name, board)
    assert board.problems == {None}


async def test_a_report_does_not_wait_out_the_pause_after_a_dropped_watch(cluster, name, start, relays, monkeypatch):
    monkeypatch.setattr(mirror.Backoff, "next", lambda *_: 3600)
    balancer = await relays()
    board = await start(name, cluster.kubeconfig(), api_server=balancer.address).healthy()
    await shows_changes(cluster, name, board)
    balancer.drop()
    cluster.annotate(name, "unwatched")
    await board.until(lambda: board.refresh() or board.annotation(SUBNETS) == "unwatched")


async def test_a_watch_that_a_load_balancer_keeps_open_and_silent_is_given_up(
    cluster, name, start, relays, monkeypatch
):
    monkeypatch.setattr(view, "HEARTBEAT_SECONDS", 1)
    monkeypatch.setattr(mirror, "WATCH_SECONDS", 1)
    monkeypatch.setattr(connector, "REQUEST_TIMEOUT", 2)
    balancer = await relays()
    board = await start(name, cluster.kubeconfig(), api_server=balancer.address, probe_timeout=1).healthy()
    balancer.silence()
    await shows_changes(cluster, name, board)
    assert any(problem and balancer.address in problem for problem in board.problems)


async def test_keepalives_notice_a_blackhole(cluster, name, start, monkeypatch):
    monkeypatch.setattr(transport, "_KEEPALIVE", dict.fromkeys(transport._KEEPALIVE, 1))
    monkeypatch.setattr(view, "HEARTBEAT_SECONDS", 3600)
    monkeypatch.setattr(connector, "REQUEST_TIMEOUT", 2)
    board = await start(name, cluster.kubeconfig(), api_server=FIRST, probe_timeout=1).healthy()
    await shows_changes(cluster, name, board)
    with ExitStack() as undo:
        filter_input(cluster.machine, undo, ["tcp sport 6443 drop"])
        await board.until(lambda: board.node.problem)
    await shows_changes(cluster, name, board)


async def test_a_watch_from_a_compacted_revision_lists_again(cluster, name, start, monkeypatch):
    gone = []

    async def watch(self, query, *arguments, real=client.Client.watch):
        try:
            await real(self, query, *arguments)
        except Gone:
            gone.append(query.resource)
            raise

    monkeypatch.setattr(client.Client, "watch", watch)
    monkeypatch.setattr(mirror, "WATCH_SECONDS", 1)
    board = await start(name, cluster.kubeconfig()).healthy()
    for number in range(3):
        cluster.annotate(name, str(number))
    revision = cluster.api.get(f"/api/v1/nodes/{name}")["metadata"]["resourceVersion"]
    cluster.control_plane.run("etcdctl", "compaction", revision)
    await board.until(lambda: "pods" in gone)
    await shows_changes(cluster, name, board)
    assert board.problems == {None}


async def test_a_frozen_etcd_is_not_taken_for_a_dark_address(cluster, name, start):
    cluster.control_plane.etcd.freeze()
    try:
        credentials = cluster.kubeconfig(**cluster.inline_kubelet(name))
        once = await start(name, credentials, one_shot=True, probe_timeout=1).settle()
        daemon = start(name, credentials, probe_timeout=1)
        await daemon.until(lambda: daemon.api_session.value)
    finally:
        cluster.control_plane.etcd.thaw()
    assert once.api_session.value.address == FIRST
    assert "took over 2 s" in once.node.problem
    await daemon.healthy()


async def test_after_an_etcd_restore_the_revision_falls_and_the_watches_recover(cluster, name, start):
    snapshot = cluster.control_plane.snapshot_etcd()
    board = await start(name, cluster.kubeconfig()).healthy()
    for number in range(150):
        cluster.annotate(name, str(number))
    await shows_changes(cluster, name, board)
    highest = int(board.node.value.node.resource_version)
    await board.until(lambda: board.api_revision.value >= highest)
    await asyncio.to_thread(cluster.control_plane.restore_etcd, snapshot)
    await board.until(lambda: board.annotation(SUBNETS) == "first" and not board.pod_names())
    await board.until(lambda: board.api_revision.value < highest)
    await shows_changes(cluster, name, board)


async def test_only_a_control_plane_node_tracks_etcds_objects(cluster, name, start):
    cluster.create_node(f"{name}-master", CONTROL_PLANE)
    worker = await start(name, cluster.kubeconfig(), one_shot=True).settle()
    once = await start(f"{name}-master", cluster.kubeconfig(), one_shot=True).settle()
    assert list(tracked(worker)) == ["kubernetes"]
    before = tracked(once)
    assert list(before) == ["kubernetes", "host-etcd-2", "etcd-endpoints"]

    board = start(f"{name}-master", cluster.kubeconfig())
    await board.until(lambda: tracked(board) == before)
    for path in (objects.KUBERNETES_ENDPOINTS, objects.ETCD_ENDPOINTS, objects.ETCD_CONFIG_MAP):
        cluster.api.delete(path)
    await board.until(lambda: tracked(board) == dict.fromkeys(before))
    assert FIRST in board.api_service.value.backends, "the servers have not moved"
    objects.create_kubernetes_endpoints(cluster.api, cluster.control_plane.addresses)
    objects.create_etcd_objects(cluster.api, cluster.plan.address)
    await board.until(lambda: all(uid not in (None, before[key]) for key, uid in tracked(board).items()))


async def test_a_kubelet_tracks_what_it_may(cluster, name, start):
    cluster.create_node(f"{name}-master", CONTROL_PLANE)
    credentials = cluster.kubeconfig(**cluster.inline_kubelet(f"{name}-master"))
    board = await start(f"{name}-master", credentials, one_shot=True).settle()
    assert board.problems == {None}
    assert list(tracked(board)) == ["kubernetes", "host-etcd-2"]


async def test_only_this_nodes_pods_that_need_a_network_are_kept(cluster, name, start, monkeypatch):
    monkeypatch.setattr(client, "PAGE_SIZE", 2)
    pulling = {"name": "main", "image": "x", "state": {"waiting": {"reason": "ImagePullBackOff"}}}
    running = [cluster.create_pod(name) for _ in range(3)]
    running.append(cluster.create_pod(name, stuck_for=600, status={"containerStatuses": [pulling]}))
    stuck = cluster.create_pod(name, stuck_for=600)
    cluster.create_pod("another-node")
    cluster.create_pod(name, stuck_for=600, spec={"hostNetwork": True})
    cluster.create_pod(name, status={"phase": "Succeeded"})
    cluster.api.request("DELETE", cluster.create_pod(name, stuck_for=600).path)
    board = await start(name, cluster.kubeconfig()).healthy()
    pods = board.pods.value
    assert {pod.uid for pod in pods.networked} == {pod.uid for pod in running}
    assert {pod.addresses for pod in pods.networked if pod.annotated} == {("10.128.2.3",)}
    assert [(pod.uid, pod.annotated) for pod in pods.waiting] == [(stuck.uid, False)]
    assert 590 < board.cluster_time() - pods.waiting[0].scheduled_at < 700

    cluster.api.patch(f"{stuck.path}/status", {"status": stuck.running_status()})
    cluster.api.patch(f"{running[0].path}/status", {"status": {"phase": "Failed"}})
    cluster.api.delete(running[1].path)
    expected = {stuck.uid, running[2].uid, running[3].uid}
    await board.until(lambda: {pod.uid for pod in board.pods.value.networked} == expected)


async def test_what_a_pods_owner_writes_in_its_annotation_harms_nothing(cluster, name, start):
    texts = ["{", "[" * 5000, '{"default":3}', '"items":[},{"metadata":']
    texts.append(json.dumps({"default": {"ip_addresses": ["fe80::1%\x1b[2J/64"]}}))
    for text in texts:
        pod = cluster.create_pod(name, stuck_for=1)
        cluster.api.patch(pod.path, {"metadata": {"annotations": {"k8s.ovn.org/pod-networks": text}}})
    board = await start(name, cluster.kubeconfig(), one_shot=True).settle()
    assert sorted(pod.addresses for pod in board.pods.value.waiting) == [(), (), (), (), ("fe80::1",)]
