import io
import socket

import pytest
from prometheus_client.openmetrics.parser import text_string_to_metric_families as parse_openmetrics
from prometheus_client.parser import text_string_to_metric_families as parse_prometheus

from lab.waiting import wait_until
from nodeagent.diagnosis.assess import assess
from nodeagent.snapshot_file import read_snapshot

PUBLIC = ("/", "/metrics", "/healthz")
PRIVATE = ("/diagnose", "/snapshot", "/history", "/incidents")
BROWSER = "text/html,application/xhtml+xml,application/xml;q=0.9,image/avif,*/*;q=0.8"


@pytest.fixture(scope="module")
def agent(shared_machine):
    with shared_machine.agent() as running:
        yield running


@pytest.fixture
def ask(shared_machine, agent):
    return shared_machine.ask


@pytest.mark.parametrize("address", ["192.0.2.10", "2001:db8::10"])
def test_others_get_only_the_public_routes(ask, address):
    assert [ask(address, path).status for path in PUBLIC] == [200] * 3
    for path in PRIVATE:
        refusal = ask(address, path, {"Authorization": "Bearer anything"})
        assert refusal.status == 401
        assert f"curl localhost:9068{path}" in refusal.text
        assert refusal.headers["WWW-Authenticate"].startswith("Bearer")
    assert ask(address, "/incident?id=1").status == 401
    assert ask(address, "/trace?source=host&dest=172.30.0.1:443").status == 401


@pytest.mark.parametrize("address", ["127.0.0.1", "127.0.0.2", "::1"])
def test_loopback_gets_every_route(ask, address):
    assert [ask(address, path).status for path in (*PUBLIC, *PRIVATE)] == [200] * 7


@pytest.mark.parametrize(
    ("host", "status"),
    [
        ("localhost", 200),
        ("LOCALHOST:18080", 200),  # a forwarded port
        ("[::1]:9068", 200),
        ("localhost.example.com", 401),
        ("127.0.0.1.example.com:9068", 401),
        ("example.com@localhost", 401),
        ("192.0.2.10:9068", 401),
        ("[::1", 401),
        ("", 401),
    ],
)
def test_loopback_needs_a_loopback_host(ask, host, status):
    assert ask("127.0.0.1", "/diagnose", {"Host": host}).status == status


def test_no_header_makes_a_caller_local(ask):
    headers = {"Host": "localhost", "X-Forwarded-For": "127.0.0.1", "Forwarded": "for=127.0.0.1;host=localhost"}
    assert ask("192.0.2.10", "/diagnose", headers).status == 401


@pytest.mark.parametrize(
    ("query", "accept", "media_type"),
    [
        ("", "*/*", "text/plain"),
        ("", "application/json", "application/json"),
        ("", "application/json, text/plain, */*", "application/json"),
        ("", "text/html;q=0.5, Application/JSON; charset=utf-8", "application/json"),
        ("", "application/json;q=0, text/html;q=what", "text/plain"),
        ("", BROWSER, "text/html"),
        ("?format=json", BROWSER, "application/json"),
        ("?format=text", BROWSER, "text/plain"),
        ("?format=html", "*/*", "text/html"),
    ],
)
def test_diagnose_picks_its_form(agent, query, accept, media_type):
    response = agent.get(f"/diagnose{query}", {"Accept": accept})
    assert response.headers["Content-Type"] == f"{media_type}; charset=utf-8"
    start = {"text/plain": "UNKNOWN w0", "application/json": '{\n  "schema": 1', "text/html": "<!doctype html>"}
    assert response.text.startswith(start[media_type])


def test_history_has_two_forms(agent):
    assert agent.get("/history", {"Accept": BROWSER}).text == "Nothing has changed.\n"
    assert agent.get("/history?format=json").json() == {"schema": 1, "node": "w0", "history": []}


def test_the_snapshot_replays(agent):
    report = assess(read_snapshot(io.BytesIO(agent.get("/snapshot").text.encode()), "/snapshot")).report
    assert (report.node, report.status) == ("w0", "unknown")


def test_both_forms_of_the_metrics_hold_the_same_series_and_follow_changes(agent):
    def scrape(accept, parse):
        response = agent.get("/metrics", {"Accept": accept})
        assert response.headers["Content-Type"].startswith(accept)
        return {(s.name, *s.labels.values()): s.value for family in parse(response.text) for s in family.samples}

    plain = scrape("text/plain", parse_prometheus)
    assert plain["nodeagent_status", "unknown"] == 1
    assert scrape("application/openmetrics-text", parse_openmetrics).keys() == plain.keys()
    clock = ("nodeagent_last_run_timestamp_seconds",)
    wait_until(lambda: agent.report() and scrape("text/plain", parse_prometheus)[clock] > plain[clock], "a new run")


def test_mistakes_get_one_line(ask):
    unknown_page, unknown_form = ask("127.0.0.1", "/metric"), ask("127.0.0.1", "/diagnose?format=yaml")
    assert (unknown_page.status, "/metrics" in unknown_page.text) == (404, True)
    assert (unknown_form.status, unknown_form.text) == (400, "format must be one of: text, json, html.\n")
    assert ask("127.0.0.1", "/diagnose", method="POST").status == 405
    head = ask("127.0.0.1", "/metrics", method="HEAD")
    assert (head.status, head.text) == (200, "")


@pytest.mark.parametrize(
    ("request_bytes", "status"),
    [
        (b"hello\r\n\r\n", b"400"),
        (b"\x16\x03\x01\x00\x05hello\r\n\r\n", b"400"),
        (b"GET /\xff\x00 HTTP/1.1\r\n\r\n", b"400"),
        (b"GET /%ff%00 HTTP/1.1\r\nHost: localhost\r\n\r\n", b"404"),
        (b"GET http://[::1/ HTTP/1.1\r\nHost: localhost\r\n\r\n", b"400"),
        (b"GET /diagnose?format=%ff HTTP/1.1\r\nHost: localhost\r\n\r\n", b"400"),
        (b"GET /diagnose HTTP/1.1\r\nHost: \xff\r\nAuthorization: Bearer \xff\r\n\r\n", b"401"),
        (b"GET / HTTP/1.1\r\nHost: localhost\r\nContent-Length: -1\r\n\r\n", b"400"),
        (b"GET /" + b"a" * 9000 + b" HTTP/1.1\r\n\r\n", b"400"),
        (b"GET / HTTP/1.1\r\n" + (b"Cookie: " + b"a" * 8000 + b"\r\n") * 5, b"431"),
    ],
    ids=range(10),
)
def test_a_bad_request_is_refused_and_not_logged(shared_machine, agent, request_bytes, status):
    agent.report()
    before = agent.output
    with shared_machine.call(lambda: socket.create_connection(("127.0.0.1", 9068), 60)) as connection:
        connection.sendall(request_bytes)
        assert connection.recv(100)[9:12] == status
    assert agent.get("/healthz").text == "ok\n"
    assert agent.output == before
