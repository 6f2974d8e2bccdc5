"""`nodeagent canary`, as a process."""

import random
import resource
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor, wait

import psutil
import pytest

from lab.hardship import starved
from nodeagent.canary import dns, probes
from nodeagent.canary.targets import find_targets
from nodeagent.errors import InputError
from tests.canary.conftest import DNS, ENVIRONMENT, VIP, reply_with


@pytest.fixture
def healthy(pod):
    pod.serve_api()
    pod.serve_dns()
    return pod


def outcome(result):
    return result["failed_phase"], result["detail"], result["tries"], result["refused"]


def test_any_status_and_any_reply_pass_and_later_rounds_only_connect(healthy):
    healthy.dns_reply = reply_with(5)
    first = healthy.start().ask()
    assert (first["vip"]["target"], outcome(first["vip"])) == (f"{VIP}:443", (None, "HTTP 403", 1, False))
    assert [(each["target"], outcome(each)) for each in first["dns"]] == [(f"{DNS}:53", (None, "DNS reply", 1, False))]
    assert healthy.queries[0][12:] == b"\x0akubernetes\x07default\x03svc\x03lab\x04test\x00\x00\x01\x00\x01"
    assert outcome(healthy.ask_afresh()["vip"]) == (None, "connected", 1, False)
    assert len(healthy.requests) == 1


def test_healthy_dns_is_sampled_only_after_a_pause(healthy):
    assert healthy.start().ask()["dns"][0]["sample"] == {"sent": dns.SAMPLE, "lost": 0, "errors": 0, "code": 0}
    assert healthy.ask_afresh()["dns"][0]["sample"] is None
    assert len(healthy.queries) == dns.SAMPLE + 2


def test_an_error_for_a_guessed_name_is_not_counted(healthy):
    healthy.host.write("/etc/resolv.conf", f"nameserver {DNS}\n")
    healthy.dns_reply = reply_with(3)
    assert healthy.start().ask()["dns"][0]["sample"]["errors"] == 0


def test_ipv6(pod):
    pod.host.ip("address add fd02::1/128 dev lo nodad", "address add fd02::a/128 dev lo nodad")
    pod.host.write("/etc/resolv.conf", "nameserver fd02::a\n")
    pod.serve_api("fd02::1")
    pod.serve_dns("fd02::a")
    answer = pod.start(env={"KUBERNETES_SERVICE_HOST": "fd02::1"}).ask(address="::1")
    results = [(result["target"], result["failed_phase"]) for result in (answer["vip"], *answer["dns"])]
    assert results == [("[fd02::1]:443", None), ("[fd02::a]:53", None)]


def test_silence_fails_and_clears(healthy):
    healthy.firewall(f"ip daddr {{ {VIP}, {DNS} }} drop")
    answer = healthy.start().ask(timeout=1)
    assert outcome(answer["vip"]) == ("connect", "connect timed out after 1 s", probes.VIP_TRIES, False)
    assert outcome(answer["dns"][0]) == ("echo", "query timed out after 1 s", dns.TRIES, False)
    healthy.firewall()
    answer = healthy.ask_afresh()
    assert (answer["vip"]["failed_phase"], answer["dns"][0]["failed_phase"]) == (None, None)


def test_a_refusal_is_told_from_silence_and_an_outage_gets_one_try(pod):
    answer = pod.start().ask()
    assert outcome(answer["vip"]) == ("connect", "connect failed: connection refused", probes.VIP_TRIES, True)
    assert outcome(answer["dns"][0]) == ("echo", "query failed: connection refused", dns.TRIES, True)
    assert pod.ask_afresh(api_down=True)["vip"]["tries"] == 1


def test_a_pod_without_routes(pod):
    vip = pod.start(env={"KUBERNETES_SERVICE_HOST": "192.0.2.1"}).ask()["vip"]
    assert (vip["failed_phase"], vip["detail"]) == ("route", "route failed: network is unreachable")


@pytest.mark.parametrize("fate", ["drop", "reject"])
def test_one_live_backend_among_dead_ones_is_enough(healthy, fate):
    healthy.firewall(
        f"tcp dport 443 tcp flags syn numgen inc mod 5 != 4 {fate}", f"udp dport 53 numgen inc mod 5 != 4 {fate}"
    )
    answer = healthy.start().ask(timeout=3)
    for result in (answer["vip"], *answer["dns"]):
        assert result["failed_phase"] is None
        assert result["tries"] >= 5
    assert len(healthy.requests) == 1


def test_a_stalled_handshake_stands_until_a_request_passes(healthy):
    healthy.stalling.add(VIP)
    assert outcome(healthy.start().ask(timeout=1)["vip"])[:2] == ("tls", "TLS handshake timed out after 1 s")
    healthy.stalling.clear()
    assert healthy.ask_afresh(api_down=True)["vip"]["failed_phase"] == "tls"
    assert healthy.requests == []
    assert outcome(healthy.ask_afresh()["vip"])[:2] == (None, "HTTP 403")


@pytest.mark.slow
def test_waiting_for_a_cpu_is_no_failed_probe(healthy):
    healthy.start()
    with ThreadPoolExecutor(1) as caller, starved(healthy.process.pid, pause=1.2, turn=0.0002):
        asking = caller.submit(healthy.ask, timeout=1)
        wait([asking], timeout=12)
    answer = asking.result()
    assert (answer["vip"]["detail"], answer["dns"][0]["detail"]) == ("HTTP 403", "DNS reply")


def test_an_echo_of_the_query_is_no_reply(healthy):
    healthy.dns_reply = lambda query: query
    assert healthy.start().ask(timeout=1)["dns"][0]["failed_phase"] == "echo"


def test_callers_cannot_hurry_it_or_give_it_a_target(healthy):
    healthy.start()
    for path in ("/probe?target=127.0.0.9:443", "/probe/127.0.0.9", "/"):
        assert healthy.send(f"GET {path} HTTP/1.1\r\nHost: 127.0.0.9\r\n\r\n".encode())[0] == 404
    assert healthy.send(b"POST /probe HTTP/1.0\r\n\r\n")[0] == 405
    assert healthy.send(b"GET /healthz HTTP/1.0\n\n") == (200, b"ok\n")
    assert healthy.send(b"GET /".ljust(8 << 10, b"x"))[0] == 431
    assert healthy.queries == healthy.requests == []
    began = time.monotonic()
    with ThreadPoolExecutor(20) as callers:
        rounds = {answer["round"] for answer in callers.map(lambda _: healthy.ask(), range(100))}
    assert len(healthy.queries) - dns.SAMPLE == len(rounds) <= time.monotonic() - began + 1


def test_idle_callers_do_not_shut_others_out(healthy):
    healthy.start()
    idle = [healthy.connect() for _ in range(12)]
    assert healthy.ask()["vip"]["failed_phase"] is None
    for connection in idle:
        connection.close()


def test_its_own_want_of_descriptors_is_no_failed_probe(healthy):
    process = psutil.Process(healthy.start().process.pid)
    process.rlimit(resource.RLIMIT_NOFILE, (process.num_fds() + 1,) * 2)
    assert healthy.send(b"GET /probe HTTP/1.0\r\n\r\n")[0] == 503


@pytest.mark.parametrize(
    ("program", "ending"), [((sys.executable, "-m", "nodeagent"), signal.SIGTERM), (("nodeagent",), signal.SIGINT)]
)
def test_it_stays_within_22_mib_and_ends_with_0(healthy, program, ending):
    healthy.start(program=program)
    with ThreadPoolExecutor(20) as callers:
        assert all(callers.map(lambda _: healthy.ask(), range(40)))
    assert psutil.Process(healthy.process.pid).memory_info().rss <= 22 << 20
    healthy.process.send_signal(ending)
    assert healthy.process.wait(60) == 0


def test_off_a_cluster_or_with_its_port_taken_it_says_why_and_ends_with_3(pod):
    result = pod.host.run("nodeagent", "canary", check=False)
    assert (result.returncode, "KUBERNETES_SERVICE_HOST is not set" in result.stderr) == (3, True)
    result = pod.start().host.run("nodeagent", "canary", check=False, env=ENVIRONMENT)
    assert (result.returncode, "cannot listen on port 9068" in result.stderr) == (3, True)


@pytest.mark.parametrize(("host", "port"), [("api.example", "443"), (VIP, "0"), (VIP, "https"), (VIP, "9" * 5000)])
def test_a_bad_variable_is_named(tmp_path, host, port):
    with pytest.raises(InputError, match="KUBERNETES_SERVICE_"):
        find_targets({"KUBERNETES_SERVICE_HOST": host, "KUBERNETES_SERVICE_PORT": port}, tmp_path / "none")


def test_resolv_conf(tmp_path):
    path = tmp_path / "resolv.conf"
    assert find_targets(ENVIRONMENT, path)[1:4] == ((), "kubernetes.default.svc.cluster.local", False)
    servers = "".join(f"nameserver\t127.0.0.{n} # one\r\n" for n in (1, 1, 2, 3, 4))
    path.write_text(f"#nameserver 127.0.0.9\nnameserver fe80::1%eth0\nnameserver\n{servers}search a.svc.k. svc.k.\n")
    assert find_targets(ENVIRONMENT, path)[1:4] == (
        tuple((f"127.0.0.{n}", 53) for n in (1, 2, 3)),
        "kubernetes.default.svc.k",
        True,
    )
    chance = random.Random(1)
    words = [b"nameserver ", b"search ", b"svc.", b"127.0.0.1", b"\n", b" ", b".", b"\xff", b"\0", b"x" * 70, b"k"]
    for _ in range(300):
        path.write_bytes(b"".join(chance.choices(words, k=20)))
        targets = find_targets(ENVIRONMENT, path)
        assert set(targets.name_servers) <= {("127.0.0.1", 53)}
        assert targets.name.isascii() and all(0 < len(label) < 64 for label in targets.name.split("."))
