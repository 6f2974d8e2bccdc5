"""Which of the API's addresses is used."""

import asyncio
import random

import pytest

from nodeagent.model.facts import ApiService, Southbound
from nodeagent.sources.kubernetes import connector, source
from tests.kube.cluster import DARK, FIRST, SECOND, SUBNETS, VIP
from tests.kube.harness import SLOTS, Running, ScriptedApi

ORDER = ["--api-server", "kubeconfig", "apiserver-url.env", "last seen", "southbound", "VIP"]


@pytest.mark.parametrize("best", ORDER)
async def test_the_best_address_that_is_known_is_used(cluster, name, start, write, service_account, relays, best):
    # The certificate names the API servers' addresses, so each relay has one of them, on a port of its own.
    known = {origin: await relays("172.30.0.1", 443 if origin == "VIP" else 0) for origin in ORDER[ORDER.index(best) :]}
    service_account(cluster.token)
    board = Running()
    board.probed(vips=[VIP])
    if relay := known.get("kubeconfig"):
        write("host/var/lib/kubelet/kubeconfig", cluster.kubeconfig(relay.address))
    if relay := known.get("apiserver-url.env"):
        host, port = relay.address.split(":")
        text = f"KUBERNETES_SERVICE_HOST='{host}'\nKUBERNETES_SERVICE_PORT='{port}'\n"
        write("host/etc/kubernetes/apiserver-url.env", text)
    if relay := known.get("last seen"):
        board.api_service.recall(ApiService("uid", (VIP,), (relay.address,)), age=3600)
    if relay := known.get("southbound"):
        board.southbound.set(Southbound(load_balancers={VIP: (relay.address,)}), valid_for=None)
    given = known["--api-server"].address if best == "--api-server" else None
    await start(name, board=board, api_server=given, one_shot=True, probe_timeout=60).settle()
    assert board.node.problem is None
    assert [origin for origin, relay in known.items() if relay.accepted] == [best]
    assert board.api_session.value.address == known[best].address
    assert board.api_address.fact().absent == (best not in ORDER[:3])


async def test_a_kubeconfig_that_names_the_vip_does_not_make_it_the_direct_address(cluster, name, start, relays):
    vip = await relays("172.30.0.1", 443)
    board = Running()
    board.api_service.recall(ApiService("uid", (VIP,), (SECOND,)), age=3600)
    await start(name, cluster.kubeconfig(VIP), board=board, probe_timeout=60).healthy()
    assert (board.api_session.value.address, vip.accepted) == (SECOND, 0)
    assert board.api_address.fact().absent


async def test_a_dark_address_gives_way_to_the_next(cluster, name, start):
    board = Running()
    board.api_service.recall(ApiService("uid", (VIP,), (SECOND,)), age=3600)
    await start(name, cluster.kubeconfig(DARK[0]), board=board, one_shot=True, probe_timeout=2).settle()
    assert board.api_session.value.address == SECOND


async def test_with_every_address_dark_each_slot_says_so(cluster, name, start, write, service_account):
    service_account(cluster.token)
    write("host/var/lib/kubelet/kubeconfig", cluster.kubeconfig(DARK[0]))
    board = Running()
    board.api_service.recall(ApiService("uid", (), tuple(DARK[1:])), age=3600)
    await start(name, board=board, one_shot=True, probe_timeout=0.2).settle()
    for slot in SLOTS[1:]:
        assert DARK[0] in board.slots[slot].problem
    assert board.api_service.value.backends == tuple(DARK[1:])


async def test_with_no_address_it_says_how_to_give_one(cluster, name, start, service_account, monkeypatch):
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "192.0.2.2")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", "6443")
    service_account(cluster.token)
    fact = (await start(name, one_shot=True).settle()).node.fact()
    assert fact.problem == "no address of the API is known"
    assert "--api-server" in fact.hint


async def test_proxy_variables_are_ignored(cluster, name, start, relays, monkeypatch):
    proxy = await relays()
    monkeypatch.setenv("HTTPS_PROXY", f"http://{proxy.address}")
    await start(name, cluster.kubeconfig()).healthy()
    assert proxy.accepted == 0


async def test_it_leaves_a_failed_load_balancer_and_goes_back(cluster, name, start, relays, monkeypatch):
    monkeypatch.setattr(source, "RETRY_BEST_SECONDS", 1)
    balancer = await relays()
    board = await start(name, cluster.kubeconfig(balancer.address)).healthy()
    balancer.refusing = True
    balancer.drop()
    cluster.annotate(name, "second")
    await board.until(lambda: board.annotation(SUBNETS) == "second")
    assert board.api_session.value.address in (FIRST, SECOND)
    balancer.refusing = False
    await board.until(lambda: board.api_session.value.address == balancer.address)


@pytest.fixture
def endless_rest(monkeypatch):
    monkeypatch.setattr(random, "uniform", max)
    monkeypatch.setattr(source, "MAX_BACKOFF", 3600)


@pytest.mark.usefixtures("endless_rest")
async def test_with_etcd_frozen_it_rests_instead_of_going_round_the_servers(cluster, name, start, monkeypatch):
    monkeypatch.setattr(connector, "REQUEST_TIMEOUT", 2)
    board = Running()
    board.api_service.recall(ApiService("uid", (), (SECOND,)), age=3600)
    sessions = []
    board.api_session.on_change(lambda: sessions.append(board.api_session.problem or board.api_session.value.address))
    cluster.control_plane.etcd.freeze()
    try:
        start(name, cluster.kubeconfig(**cluster.inline_kubelet(name)), board=board, probe_timeout=1)
        await board.until(lambda: len(sessions) >= 3)
        await asyncio.sleep(2)
    finally:
        cluster.control_plane.etcd.thaw()
    assert sessions == [FIRST, SECOND, board.node.problem]
    await board.until(lambda: board.refresh() or board.node.problem is None)


@pytest.mark.usefixtures("endless_rest")
async def test_one_server_that_cannot_serve_is_left_without_a_rest(scripted, authority, start, write, cleanup):
    sound = await ScriptedApi().start(authority.issue("sound", "/CN=sound", "IP:127.0.0.1"))
    cleanup.push_async_callback(sound.stop)
    port = sound.url.rpartition(":")[2]
    write("host/etc/kubernetes/apiserver-url.env", f"KUBERNETES_SERVICE_HOST=127.0.0.1\nKUBERNETES_SERVICE_PORT={port}")
    scripted.answer("list", "nodes", "", 500)
    board = await start("w0", scripted.kubeconfig).healthy()
    assert scripted.requests["list", "nodes"]
    assert board.api_session.value.address == f"127.0.0.1:{port}"


async def test_a_failed_probe_ends_trust_in_a_silent_watch(cluster, name, start, relays):
    balancer = await relays()
    board = await start(name, cluster.kubeconfig(), api_server=balancer.address, probe_timeout=1).healthy()
    balancer.silence()
    balancer.refusing = True
    board.probed(backends=[balancer.address], dark=[balancer.address])
    await board.until(lambda: board.node.problem and board.pods.problem)
    balancer.refusing = False
    board.probed(backends=[balancer.address])
    await board.healthy()


async def test_the_token_is_not_sent_to_a_server_that_fails_verification(cluster, name, start, scripted):
    board = await start(name, cluster.kubeconfig(), api_server=scripted.url, one_shot=True).settle()
    assert "is not trusted" in board.node.problem
    assert not scripted.requests
