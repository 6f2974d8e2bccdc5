"""The probes, against servers on loopback that fail at a chosen phase."""

import asyncio
import itertools
import random
import select
import socket
import struct
import subprocess
from contextlib import closing
from dataclasses import replace as replace_settings
from pathlib import Path

import pytest
from msgspec.structs import replace

from lab import programs
from lab.host import Host
from nodeagent.model import facts as f
from nodeagent.model.addresses import split_host_port
from nodeagent.settings import Settings
from nodeagent.sources.base import until
from nodeagent.sources.probes import https, ping, router
from nodeagent.sources.probes.api_paths import ApiPathSource
from nodeagent.sources.probes.api_targets import find_targets
from nodeagent.sources.probes.local_pod import LocalPodSource
from nodeagent.sources.probes.readiness import ReadinessSource
from tests import made_up

FORBIDDEN = b"HTTP/1.0 403 Forbidden\r\n\r\n"
HANG_UP = b""
UNFINISHED = b"HTTP/1.0 200 OK\r\n"  # and then silence
PATIENT = Settings(node_name="n7", interval=3600, probe_timeout=20)


async def by_loopback(address):
    return "lo"


@pytest.fixture
async def serve(server_tls):
    """Starts a server that gives the answers in turn, the last for good. None is silence."""
    servers = []

    async def start(*answers, host="127.0.0.1", secure=True):
        script = itertools.chain(answers, itertools.repeat(answers[-1]))

        async def answer(reader, writer):
            reply = next(script)
            start.requests.append(await reader.read(4096))
            writer.write(reply or b"")
            if reply in (None, UNFINISHED):
                await reader.read()
            writer.close()

        servers.append(await asyncio.start_server(answer, host, 0, ssl=server_tls if secure else None))
        port = servers[-1].sockets[0].getsockname()[1]
        return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"

    start.requests, start.servers = [], servers
    yield start
    for server in servers:
        server.close()


@pytest.mark.parametrize("host", ["127.0.0.1", "::1"])
async def test_any_status_proves_the_path_and_nothing_secret_is_sent(serve, host, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", "http://127.0.0.1:9")
    probe = (await https.get(await serve(FORBIDDEN, host=host), "/version", 20, by_loopback)).probe
    assert (probe.ok, probe.detail, probe.interface) == (True, "HTTP 403", "lo")
    assert list(probe.seconds) == ["route", "connect", "tls", "http"]
    assert [line.partition(b":")[0] for line in serve.requests[0].splitlines()[1:]] == [b"Host", b"User-Agent", b""]


@pytest.mark.parametrize(
    ("answer", "secure", "phase", "detail"),
    [
        (None, False, "tls", "TLS handshake timed out after 2 s"),
        (FORBIDDEN, False, "tls", "TLS handshake failed: wrong version number"),
        (None, True, "http", "HTTP request timed out after 2 s"),
        (HANG_UP, True, "http", "HTTP request failed: the connection was closed"),
        (b"SSH-2.0\r\n" * 100_000, True, "http", "HTTP request failed: the answer is not HTTP"),
    ],
    ids=["mute", "plain", "stalled", "hangs up", "nonsense"],
)
async def test_names_the_phase_that_failed(serve, answer, secure, phase, detail):
    probe = (await https.get(await serve(answer, secure=secure), "/version", 2, by_loopback)).probe
    assert (probe.failed_phase, probe.detail) == (phase, detail)


async def test_a_status_proves_the_path_though_the_rest_never_comes(serve):
    probe = (await https.get(await serve(UNFINISHED), "/version", 2, by_loopback)).probe
    assert (probe.ok, probe.detail) == (True, "HTTP 200")


async def test_names_the_early_phases():
    async def no_route(address):
        raise OSError(101, "")

    async def failure(target, route):
        probe = (await https.get(target, "/version", 20, route)).probe
        return probe.failed_phase, probe.detail

    assert await failure("127.0.0.1:9", by_loopback) == ("connect", "connect failed: connection refused")
    assert await failure("127.0.0.1:9", no_route) == ("route", "route failed: network is unreachable")
    assert (await failure("a..b:9", by_loopback))[0] == "dns"


async def test_a_bare_connect_never_reaches_the_server():
    with socket.create_server(("127.0.0.1", 0)) as server:
        target = f"127.0.0.1:{server.getsockname()[1]}"
        # The kernel sends the ACK after all if we are held up for 200 ms, so one clean try in a few will do.
        for _ in range(5):
            assert (await https.connect(target, 20, by_loopback)).ok
            if not (accepted := select.select([server], [], [], 0)[0]):
                break
            server.accept()[0].close()
        assert not accepted
    assert not (await https.connect(target, 20, by_loopback)).ok


async def test_between_rounds_a_bare_connect_finds_that_the_direct_address_has_gone(serve, board, start):
    direct = await serve(FORBIDDEN)
    board.api_address.set(f.ApiAddress(*split_host_port(direct), "a file"), valid_for=None)
    board.kernel.set(f.Kernel(), valid_for=None)
    source = start(ApiPathSource(replace_settings(PATIENT, service_vips=(await serve(FORBIDDEN),)), board, by_loopback))
    for afresh, requests in ((False, 2), (False, 2), (True, 4)):
        source.wake(afresh=afresh)
        assert await until(lambda: not source.busy, 60)
        assert sum(map(bool, serve.requests)) == requests
        assert board.api_paths.value.direct.detail == "HTTP 403"
    serve.servers[0].close()
    source.wake()
    assert await until(lambda: not board.api_paths.value.direct.ok, 60)


def requests_to(target, serve):
    return sum(f"Host: {target}\r".encode() in request for request in serve.requests)


async def compared(board, start, vip, *backends, settings=PATIENT):
    board.kernel.set(f.Kernel(), valid_for=None)
    board.api_service.set(f.ApiService("uid", (vip,), backends), valid_for=None)
    start(ApiPathSource(settings, board, by_loopback))
    assert await until(lambda: board.api_paths.settled, 60)
    return board.api_paths.value


async def test_one_failure_is_not_reported_and_two_are(serve, board, start):
    paths = await compared(board, start, await serve(HANG_UP, FORBIDDEN), await serve(HANG_UP, HANG_UP, FORBIDDEN))
    assert (paths.vips[0].ok, paths.backends[0].ok) == (True, False)


async def test_an_outage_that_starts_midway_is_not_pinned_on_the_vip(serve, board, start):
    paths = await compared(board, start, await serve(HANG_UP), await serve(FORBIDDEN, HANG_UP))
    assert (paths.vips[0].ok, paths.backends[0].ok) == (False, False)


@pytest.mark.parametrize("verdict", ["drop", "reject with tcp reset"])
async def test_a_dead_backend_is_not_pinned_on_the_vip_and_costs_no_extra_request(ip, serve, board, start, verdict):
    unlucky_vip = await serve(FORBIDDEN)
    # Counted by source port, so that a SYN that is sent again fares no better.
    rules = f"""table ip unlucky {{
        set refused {{ type inet_service; flags dynamic; }}
        chain input {{
            type filter hook input priority 0
            tcp dport != {split_host_port(unlucky_vip)[1]} accept
            tcp flags syn tcp sport != @refused numgen inc mod 1000 < 3 add @refused {{ tcp sport }}
            tcp sport @refused {verdict}
        }}
    }}"""
    subprocess.run([programs.find("nft"), "-f", "-"], input=rules, text=True, check=True)
    settings = replace_settings(PATIENT, probe_timeout=3)
    paths = await compared(board, start, unlucky_vip, await serve(FORBIDDEN), "127.0.0.1:9", settings=settings)
    assert paths.vips[0].detail == "HTTP 403"
    assert sorted(probe.ok for probe in paths.backends) == [False, True]
    assert requests_to(unlucky_vip, serve) == 1


async def test_a_stalled_backend_is_not_pinned_on_the_vip_and_costs_no_extra_request(serve, board, start):
    unlucky_vip = await serve(HANG_UP)
    paths = await compared(board, start, unlucky_vip, await serve(FORBIDDEN), await serve(HANG_UP))
    assert paths.vips[0].failed_phase == "http"
    assert made_up.story(made_up.report(made_up.facts(api_paths=paths))) == ["APIServerBackendDown warning"]
    assert sorted(probe.ok for probe in paths.backends) == [False, True]
    assert requests_to(unlucky_vip, serve) == 2


async def test_a_backend_that_refuses_does_not_excuse_a_vip_that_stalls(serve, board, start):
    paths = await compared(board, start, await serve(HANG_UP), await serve(FORBIDDEN), "127.0.0.1:9")
    assert "ServiceVIPUnreachable critical" in made_up.story(made_up.report(made_up.facts(api_paths=paths)))


async def test_a_backend_that_stalls_does_not_excuse_a_vip_that_refuses(serve, board, start):
    paths = await compared(board, start, "127.0.0.1:9", await serve(FORBIDDEN), await serve(HANG_UP))
    assert paths.vips[0].detail == "connect failed: connection refused"


async def test_a_dark_api_gets_two_tries_an_address_and_no_more(serve, board, start):
    await compared(board, start, await serve(HANG_UP), await serve(HANG_UP), await serve(HANG_UP))
    assert len(serve.requests) == 6


async def test_a_failure_that_is_known_gets_no_second_round_and_no_request(serve, board, start):
    board.kernel.set(f.Kernel(), valid_for=None)
    board.api_service.set(f.ApiService("uid", ("127.0.0.1:9",), (await serve(FORBIDDEN),)), valid_for=None)
    source = start(ApiPathSource(PATIENT, board, by_loopback))
    for attempts in (2, 3, 4):
        assert await until(lambda: not source.busy, 60)
        assert board.probe_counts.value["service_vip"] == f.ProbeCount(attempts, attempts)
        assert sum(map(bool, serve.requests)) == 1
        source.wake()


async def test_a_wrongly_guessed_vip_is_recorded_and_then_left_alone(board, monkeypatch):
    right, wrong = "172.30.0.1:443", "[fd02::1]:443"

    async def answer(target, timeout, **_):
        return made_up.answered(target) if target == right else made_up.silent(target)

    monkeypatch.setattr(https, "connect", answer)
    monkeypatch.setattr(https, "get_version", answer)
    kernel = made_up.node().facts.kernel.value
    routes = (*kernel.routes, f.Route("fd02::/112", "br-ex", "fd69::4"))
    board.kernel.set(replace(kernel, routes=routes), valid_for=None)
    source = ApiPathSource(PATIENT, board, by_loopback)
    for expected in ({right: True, wrong: False}, {right: True}):
        await source.look()
        assert {probe.target: probe.ok for probe in board.api_paths.value.vips} == expected


def test_where_the_vip_comes_from(board):
    def vips(settings=PATIENT):
        targets, origin = find_targets(settings, board)
        return *targets.vips, origin

    assert vips() == ("172.30.0.1:443", "default")
    routes = made_up.routes(made_up.CURRENT_ROUTES.replace("172.30.0.0/16", "10.96.0.0/12"))
    board.kernel.set(replace(made_up.node().facts.kernel.value, routes=routes), valid_for=None)
    assert vips() == ("10.96.0.1:443", "routes")
    board.api_service.recall(f.ApiService("uid", ("10.97.0.1:443",)), age=9000)
    assert vips() == ("10.97.0.1:443", "service")
    assert vips(Settings(node_name="n7", service_vips=("[fd02::1]:443",))) == ("[fd02::1]:443", "option")


@pytest.mark.parametrize(
    ("answer", "failed", "problem"),
    [
        (b"HTTP/1.0 200 OK\r\n\r\nok", (), None),
        (b"HTTP/1.0 500 X\r\n\r\n[+]ping ok\n[-]etcd failed: reason withheld\nreadyz check failed", ("etcd",), None),
        (FORBIDDEN, None, "without credentials"),
        (b"HTTP/1.0 500 X\r\n\r\n<html>", None, "HTTP 500"),
    ],
    ids=["ready", "etcd", "forbidden", "a proxy's error"],
)
async def test_readiness(serve, board, start, answer, failed, problem):
    start(ReadinessSource(PATIENT, board, by_loopback))
    board.api_paths.set(f.ApiPaths((f.Probe(await serve(answer)),), "option"), valid_for=None)
    assert await until(lambda: board.readiness.settled, 60)
    assert (board.readiness.value.failed_checks == failed) if problem is None else (problem in board.readiness.problem)


@pytest.fixture
def mp0(ip, board):
    """The test's own addresses stand in for the routers."""
    ip(
        "link add ovn-k8s-mp0 up type veth peer name inside",
        "link set inside up",
        *(f"address add {address} dev ovn-k8s-mp0" for address in ("10.41.6.2/23", "10.41.6.1/23")),
        *(f"address add {address} dev ovn-k8s-mp0 nodad" for address in ("fd10::2/64", "fd10::1/64")),
    )
    port = f.Link("ovn-k8s-mp0", True, True, "", 1400, ("10.41.6.2/23", "fd10::2/64", "10.42.0.2/23", "10.9.9.9/8"))
    board.kernel.set(f.Kernel(port), valid_for=None)


@pytest.mark.parametrize("ping_groups", ["0 0", "1 0"], ids=["ping socket", "raw socket"])
async def test_pings_the_router_of_each_address(mp0, board, start, settings, ping_groups):
    Path("/proc/sys/net/ipv4/ping_group_range").write_text(ping_groups)
    start(router.RouterSource(settings, board))
    assert await until(lambda: board.routers.settled, 60)
    outcomes = {probe.target: probe.failed_phase for probe in board.routers.value}
    assert outcomes == {"10.41.6.1": None, "fd10::1": None, "10.42.0.1": "echo"}


async def test_a_hurried_volley_does_not_wait_for_the_rest_once_some_pings_are_answered(mp0):
    sizes = (ping.SMALL, 70000)  # the second is too large to send
    async with asyncio.timeout(30):
        sent = await ping.volley("10.41.6.1", lambda mtu: sizes, 3600, hurry=0.05)
    assert sent.echoes == [(ping.SMALL, True), (70000, False)]


async def test_a_hurried_volley_gives_a_silent_peer_the_whole_timeout(mp0):
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(ping.volley("10.41.6.77", lambda mtu: (ping.SMALL,), 3600, hurry=0.01), 0.3)


@pytest.mark.parametrize("far_end", ["192.0.2.2", "2001:db8::2"])
async def test_a_ping_that_is_too_large_is_not_fragmented(ip, far_end):
    with closing(Host("far")) as far:
        ip(f"link add near up type veth peer far netns {far.pid}")
        ip("address add 192.0.2.1/24 dev near", "address add 2001:db8::1/64 dev near nodad")
        far.ip("link set far up", "address add 192.0.2.2/24 dev far", "address add 2001:db8::2/64 dev far nodad")
        sent = await ping.volley(far_end, lambda mtu: (mtu, mtu + 1), 30, hurry=0.5, overlay=False)
    assert sent.echoes == [(1500, True), (1501, False)]


def test_the_checksum_makes_the_words_sum_to_all_ones():
    chance = random.Random(4)
    for _ in range(200):
        packet = chance.randbytes(24)
        total = sum(struct.unpack("!12H", packet)) + ping._checksum(packet)
        while total >> 16:
            total = (total & 0xFFFF) + (total >> 16)
        assert total == 0xFFFF


async def test_only_the_check_target_is_probed_and_only_while_it_is_known_to_be_there(mp0, board, start, settings):
    start(LocalPodSource(settings, board))
    board.pods.set(f.Pods((made_up.pod("cart", "10.41.6.9"),)), valid_for=None)
    assert await until(lambda: board.local_pod.fact().absent, 60)
    board.pods.set(f.Pods((made_up.pod("target", "10.41.6.9", check_target=True),)), valid_for=None)
    board.pods.fail("no answer")
    assert await until(lambda: board.local_pod.value, 60)
    unsure = made_up.report(made_up.facts(local_pod=board.local_pod.value))
    assert (board.local_pod.value[0].failed_phase, unsure.findings) == ("connect", ())
    assert "may have gone" in made_up.check(unsure, "local_pod").detail
    board.pods.set(board.pods.value, valid_for=None)
    assert await until(lambda: not board.local_pod.value[0].may_be_gone, 60)
    assert [(probe.target, probe.failed_phase) for probe in board.local_pod.value] == [("10.41.6.9:8080", "connect")]
