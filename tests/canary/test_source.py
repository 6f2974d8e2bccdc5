"""The agent's source, calling the real canary through a veth that has mp0's name."""

import asyncio
import json
import random
import signal
import socket
from contextlib import suppress

import msgspec
import pytest
from msgspec.structs import replace

from nodeagent.kube.pods import PodObject
from nodeagent.model import facts as f
from nodeagent.settings import Settings
from nodeagent.sources.board import Board
from nodeagent.sources.probes.canary import CanarySource
from nodeagent.sources.probes.canary_call import Answer, NoAnswer, read_answer
from nodeagent.sources.probes.dns_meter import DnsMeter
from tests.canary.conftest import DNS, VIP, reply_with
from tests.made_up import CANARY, MP0, answered, check, facts, report, silent, story
from tests.sources.conftest import ip as ip

ADDRESS = CANARY.addresses[0]
SERVER = f"{ADDRESS}:443"
RUNNING = f.Pod(CANARY.namespace, CANARY.name, CANARY.uid, 0, addresses=CANARY.addresses, canary="running")
PORT = f.Interface("veth", "br-int", iface_id=CANARY.iface_id, pod_uid=CANARY.uid, ip_addresses=f"{ADDRESS}/23")


class Agent:
    """Looks only when told to."""

    def __init__(self, one_shot=False):
        async def route(address):
            return MP0

        self.board = Board()
        self.source = CanarySource(Settings(node_name="n7", one_shot=one_shot), self.board, route)

    def sees(self, *pods):
        self.board.pods.set(f.Pods(pods), valid_for=None)

    def last_reached(self, *servers):
        self.board.api_paths.set(f.ApiPaths((), "service", backends=servers), valid_for=None)

    async def look(self):
        await self.source.look()
        return self.board.canary.fact()

    def counts(self, probe):
        count = (self.board.probe_counts.value or {}).get(probe, f.ProbeCount())
        return count.attempts, count.failures


@pytest.fixture
def agent(pod, ip):
    ip(
        f"link add {MP0} type veth peer eth0 netns {pod.host.pid}",
        f"address add 10.41.6.2/23 dev {MP0}",
        f"link set {MP0} up",
    )
    pod.host.ip(f"address add {ADDRESS}/23 dev eth0", "link set eth0 up")
    agent = Agent()
    agent.sees(RUNNING)
    return agent


@pytest.fixture
def healthy(pod):
    pod.serve_api()
    pod.serve_dns()
    return pod.start()


async def test_a_healthy_canary_and_a_shared_round_that_is_counted_once(agent, healthy):
    seen = (await agent.look()).value
    assert [(probe.target, probe.ok) for probe in (*seen.reach, seen.vip, *seen.dns)] == [
        (f"{ADDRESS}:9068", True),
        (f"{VIP}:443", True),
        (f"{DNS}:53", True),
    ]
    await agent.look()
    assert agent.counts("pod_dns")[0] == len(healthy.queries)
    assert agent.counts("local_pod") == (2, 0)


async def test_a_failure_takes_two_rounds_at_first_and_one_later_and_clears(agent, healthy):
    healthy.serve_api(ADDRESS)
    agent.last_reached(answered(SERVER))
    healthy.firewall(f"ip daddr {VIP} drop")
    seen = (await agent.look()).value
    assert (seen.vip.failed_phase, seen.api_was_down, agent.counts("pod_service_vip")) == ("connect", False, (32, 32))
    await agent.look()
    assert (agent.counts("pod_service_vip"), agent.counts("api_server")) == ((48, 48), (1, 0))
    healthy.firewall()
    assert (await agent.look()).value.vip.ok


async def test_a_failure_of_one_round_is_not_reported(agent, healthy):
    healthy.firewall("udp dport 53 numgen inc mod 1000 < 8 drop")
    assert (await agent.look()).value.dns[0].ok
    assert agent.counts("pod_dns")[1] >= 8


async def test_an_api_that_died_since_the_hosts_last_probe_is_blamed_and_then_spared(agent, pod):
    pod.serve_dns()
    pod.start()
    agent.last_reached(answered(SERVER))
    assert (await agent.look()).value.api_was_down
    assert agent.counts("pod_service_vip")[0] == 16 + 1
    agent.last_reached(silent(SERVER))
    assert (await agent.look()).value.api_was_down
    assert agent.counts("pod_service_vip")[0] == 16 + 2


@pytest.mark.parametrize(
    ("other_server", "found"),
    [(silent("10.41.6.6:443", phase="tls"), []), (silent("10.41.6.6:443"), ["PodCannotReachVIP critical"])],
    ids=["one stalls", "none stalls"],
)
async def test_a_stall_is_recorded_and_is_the_servers_only_while_one_stalls(agent, healthy, other_server, found):
    healthy.serve_api(ADDRESS)
    healthy.stalling.add(VIP)
    agent.last_reached(answered(SERVER), other_server)
    seen = (await agent.look()).value
    assert (seen.vip.failed_phase, story(report(facts(canary=seen)))) == ("tls", found)


async def test_what_excuses_dns_is_noted_with_its_failure(agent, pod):
    pod.serve_api()
    pod.start()
    agent.board.southbound.set(f.Southbound(dns_backends={f"{DNS}:53": ()}), valid_for=None)
    seen = (await agent.look()).value
    assert (seen.dns_fails, seen.dns_refused, seen.dns_had_no_backends) == (True, True, True)


async def findings(agent):
    return story(report(facts(canary=(await agent.look()).value)))


@pytest.mark.parametrize("fate", ["drop", "reject"])
async def test_a_one_shot_looks_until_it_knows_that_half_of_the_queries_are_lost(agent, healthy, fate):
    healthy.firewall(f"udp dport 53 numgen inc mod 2 == 1 {fate}")  # its first query is lucky
    agent = Agent(one_shot=True)
    agent.sees(RUNNING)
    for expected, looks_again in (([], True), ([], True), (["ClusterDNSDegraded warning"], False)):
        agent.source.busy = False
        assert (await findings(agent), agent.source.busy) == (expected, looks_again)
    assert agent.board.canary.value.dns_failures[0].loss == f.Loss(60, 30)


async def test_errors_to_every_query_count_in_a_second_round_and_clear(agent, healthy):
    codes = iter([2] * 21)
    healthy.dns_reply = lambda query: reply_with(next(codes, 0))(query)
    assert await findings(agent) == []
    healthy.dns_reply = reply_with(2)
    await asyncio.sleep(1.1)  # for the canary's next round
    assert await findings(agent) == ["ClusterDNSDegraded critical"]
    assert agent.board.canary.value.dns_failures[0].error == "SERVFAIL"
    healthy.dns_reply = reply_with(0)
    assert await findings(agent) == []


async def test_a_canary_that_is_not_listening_was_reached(agent):
    seen = (await agent.look()).value
    assert (seen.reach[0].ok, seen.vip, seen.silent) == (True, None, False)


async def test_connections_that_time_out(agent, healthy):
    healthy.firewall("tcp dport 9068 drop")
    assert (await agent.look()).value.reach[0].failed_phase == "connect"
    assert agent.counts("local_pod") == (2, 2)


async def test_a_pod_that_is_deleted_meanwhile_did_not_fail(agent, healthy):
    healthy.firewall("tcp dport 9068 drop")
    asyncio.get_running_loop().call_later(0.1, agent.sees)
    assert (await agent.look()).absent


async def test_a_frozen_canary_is_no_fault_even_when_its_queue_is_full(agent, healthy):
    healthy.process.send_signal(signal.SIGSTOP)
    seen = (await agent.look()).value
    assert (seen.reach[0].ok, seen.vip, seen.silent) == (True, None, True)
    healthy.firewall("tcp dport 9068 drop")
    seen = (await agent.look()).value
    verdict = report(facts(canary=seen))
    assert (seen.reach[0].ok, story(verdict)) == (False, [])
    assert "now takes no connection" in check(verdict, "canary").detail


async def test_an_endless_answer_is_cut_short(agent, pod):
    with pod.host.call(lambda: socket.create_server(("", 9068))) as listener:

        def babble():
            with listener.accept()[0] as connection, suppress(OSError):
                for _ in range(10_000):
                    connection.sendall(b"x" * 4096)

        fact, _ = await asyncio.gather(agent.look(), asyncio.to_thread(babble))
    assert "another version" in fact.value.not_tried


@pytest.mark.parametrize(
    "pod_in_api",
    [replace(RUNNING, namespace="shop"), replace(RUNNING, canary=None), replace(RUNNING, canary="waiting")],
    ids=["another namespace", "no label", "not running"],
)
async def test_other_pods_are_not_called(pod_in_api):
    agent = Agent()
    agent.sees(pod_in_api)
    assert (await agent.look()).absent
    assert agent.counts("local_pod") == (0, 0)


def without_the_api(agent, *ports):
    agent.board.canary_pod.recall(CANARY, 600)
    agent.board.pods.fail("no answer")
    if ports:
        agent.board.switch.set(f.Switch(interfaces=ports), valid_for=None)
    else:
        agent.board.switch.fail("no answer")


async def test_without_the_api_the_remembered_address_is_called(agent, healthy):
    without_the_api(agent, PORT)
    assert (await agent.look()).value.vip.ok


@pytest.mark.parametrize(
    "ports",
    [
        (),
        (replace(PORT, iface_id="shop_cart"),),
        (replace(PORT, pod_uid="another"),),
        (replace(PORT, ip_addresses="10.41.6.50/23"),),
        (replace(PORT, error="could not open network device"),),
    ],
    ids=["OVS is silent", "another pod's", "a namesake's", "another address", "left over from before a reboot"],
)
async def test_but_only_while_ovs_has_it_on_the_canarys_port(ports):
    agent = Agent()
    without_the_api(agent, *ports)
    fact = await agent.look()
    assert (fact.value, fact.absent, agent.counts("local_pod")) == (None, bool(ports), (0, 0))


@pytest.mark.parametrize(
    ("label", "state", "expected"),
    [("nodeagent-canary", "running", "running"), ("nodeagent-canary", "waiting", "waiting"), ("web", "running", None)],
)
def test_the_label_and_the_containers_state_make_a_canary(label, state, expected):
    status = {"phase": "Running", "containerStatuses": [{"ready": False, "state": {state: {}}}]}
    text = json.dumps({"metadata": {"name": "p", "labels": {"app.kubernetes.io/name": label}}, "status": status})
    assert msgspec.json.decode(text, type=PodObject).digest()[0].canary == expected


RESULT = {
    "target": "[FD02:0::1]:443",
    "failed_phase": None,
    "detail": "a\x1b[2J",
    "seconds": 0,
    "tries": 1,
    "refused": False,
}


def response(protocol=1, dns=(), **vip):
    body = {"protocol": protocol, "round": 1, "vip": RESULT | vip, "dns": dns, "added_later": True}
    return b"HTTP/1.0 200 OK\r\n\r\n" + json.dumps(body).encode()


def test_an_answer_is_outside_text():
    probe = read_answer(response()).vip.probe("connect")
    assert (probe.target, probe.detail) == ("[fd02::1]:443", "a?[2J")
    targets = ("$(reboot):443", "example.com:443", "[fe80::1%$(id)]:1", "10.0.0.1")
    bad = [*(response(target=target) for target in targets), response(tries=10**9), response(seconds=-1)]
    bad += [
        response(protocol=2),
        response(dns=[sampled(15, 15)]),
        response(dns=[RESULT] * 4),
        b"HTTP/1.1 404 Not Found\r\n\r\n",
        b"\r\n\r\n" + b"[" * 8000,
    ]
    assert {read_answer(each) for each in bad} == {NoAnswer("is of another version, or is no canary")}


def sampled(lost, errors=0):
    return RESULT | {"sample": {"sent": 20, "lost": lost, "errors": errors, "code": 2 if errors else 0}}


@pytest.mark.parametrize(
    ("rounds", "loss", "error"),
    [
        pytest.param([sampled(10)] * 3, f.Loss(60, 30), None, id="half are lost"),
        pytest.param([sampled(0, 10)] * 3, f.Loss(60, 30), None, id="one of two servers fails"),
        pytest.param([sampled(10)] * 2 + [sampled(0)], None, None, id="a restart"),
        pytest.param([sampled(10)] * 3 + [sampled(0)] * 3, None, None, id="mended"),
        pytest.param([sampled(1, 19)], None, "SERVFAIL", id="only errors"),
        pytest.param([RESULT | {"tries": 5}] * 6, None, None, id="a canary that takes no samples"),
    ],
)
def test_what_the_rounds_show_of_dns(rounds, loss, error):
    meter = DnsMeter()
    for result in rounds:
        meter.note(read_answer(response(dns=[result])).dns)
    assert [(each.loss, each.error) for each in meter.failures] == ([(loss, error)] if loss or error else [])


def test_no_damage_to_an_answer_is_a_crash():
    chance = random.Random(1)
    splinters = [b"", b'"', b"{", b"]", b"\\", b",", b":", b"\xff", b"\\ud800", b"NaN", b"e999", b"9" * 400, b"-", b"%"]
    for _ in range(3000):
        damaged = bytearray(response(dns=[sampled(3)]))
        start = chance.randrange(len(damaged))
        damaged[start : start + chance.randrange(3)] = chance.choice(splinters)
        if isinstance(answer := read_answer(bytes(damaged)), Answer):
            probe = answer.vip.probe("connect")
            assert (probe.target + probe.detail).isprintable()
