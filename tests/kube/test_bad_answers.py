"""Answers that a real API server does not give on demand."""

import asyncio
import json
import logging
import random
import tracemalloc
from itertools import pairwise
from types import SimpleNamespace

import pytest
from aiohttp import web

from nodeagent.kube.client import MAX_OBJECT
from nodeagent.kube.transport import read_list
from nodeagent.sources.kubernetes import mirror, view
from nodeagent.sources.kubernetes.pacing import Backoff
from tests.kube.harness import listing

POD = {"metadata": {"name": "web", "namespace": "default", "uid": "u"}, "status": {"podIP": "10.128.2.3"}}
NONSENSE = {
    "empty": "",
    "a page": "<html>Log in</html>",
    "not UTF-8": b'{"metadata":{"resourceVersion":"\xff"},"items":[]}',
    "another shape": '{"items":{}}',
    "cut short": listing(POD, POD)[:-30],
    "deep": '{"metadata":{"resourceVersion":"1"},"items":[{"x":' + "[" * 100_000,
    "a wrong type": listing({"metadata": {"name": 5}}, POD),
    "a time with no zone": listing({"metadata": {"creationTimestamp": "0001-01-01T00:00:00"}}),
    "huge": listing({"metadata": {"name": "x" * (MAX_OBJECT + (1 << 20))}}),
    "pages without end": '{"metadata":{"resourceVersion":"1","continue":"more"},"items":[]}',
}


@pytest.mark.parametrize("kind", NONSENSE)
async def test_a_nonsense_list_costs_only_its_own_facts_until_it_ends(scripted, start, kind):
    scripted.answer("list", "pods", NONSENSE[kind])
    board = await start("w0", scripted.kubeconfig).settle()
    assert board.pods.value is None
    assert board.pods.problem.isprintable()
    assert len(board.pods.problem) < 300
    assert (board.node.problem, board.api_service.problem) == (None, None)
    scripted.answer("list", "pods", listing(POD))
    await board.healthy()
    assert board.pod_names() == {"web"}


@pytest.mark.parametrize(
    "line",
    [
        "",
        "<html>\n",
        '{"type":"RENAMED","object":{}}\n',
        '{"type":"ADDED","object":null}\n',
        '{"type":"ERROR","object":{"code":500,"message":"etcdserver: \\u001b[2J no leader"}}\n',
        "x" * (MAX_OBJECT + (1 << 20)),
    ],
    ids=lambda line: line[:20],
)
async def test_a_nonsense_watch_is_reported_and_recovered_from(scripted, start, line):
    scripted.answer("watch", "nodes", line)
    board = start("w0", scripted.kubeconfig)
    await board.until(lambda: board.node.value and board.problems - {None})
    assert all(problem.isprintable() for problem in board.problems - {None})
    scripted.script.clear()
    await board.healthy()


async def test_retry_after_is_obeyed_even_when_someone_asks_for_a_report(scripted, start):
    scripted.answer("list", "pods", "Too many requests", 429, {"Retry-After": "1"})
    board = await start("w0", scripted.kubeconfig).settle()
    assert "429" in board.pods.problem
    await board.until(lambda: board.refresh() or len(scripted.requests["list", "pods"]) == 3)
    times = [time for time, _ in scripted.requests["list", "pods"]]
    assert min(later - earlier for earlier, later in pairwise(times)) >= 1
    scripted.script.clear()
    await board.healthy()


@pytest.mark.parametrize("status", [401, 403, 404, 410, 429, 500, 503])
async def test_a_server_that_only_refuses_is_asked_ever_less_often(scripted, start, monkeypatch, status):
    """Each wait is recorded and cut short. Once they stop being cut short, no more requests come."""
    waits, hurried = [], True

    def shortened(self, ceiling, real=Backoff.next):
        real(self, ceiling)
        waits.append(self.failures)
        return 0.01 if hurried else 3600

    monkeypatch.setattr(Backoff, "next", shortened)
    for resource in ("nodes", "pods", "services", "endpoints", "w0", "kubernetes"):
        scripted.answer("list", resource, "", status)
    board = start("w0", scripted.kubeconfig)
    await board.until(lambda: max(waits, default=0) >= 5)
    hurried = False
    await asyncio.sleep(0.2)
    before = len(scripted.requests["list", "nodes"])
    await asyncio.sleep(1.2)
    assert len(scripted.requests["list", "nodes"]) - before <= 3


def test_waits_are_spread_over_a_ceiling_that_doubles():
    backoffs = [Backoff() for _ in range(1000)]
    for ceiling in (1, 2, 4, 8, 16, 32, 60, 60):
        waits = [backoff.next(60) for backoff in backoffs]
        assert 0 <= min(waits) < 0.1 * ceiling < 0.9 * ceiling < max(waits) <= ceiling


async def test_a_restore_that_drops_no_watch_is_noticed_and_everything_is_listed_again(scripted, start, monkeypatch):
    async def ends_on_time(request):
        await (response := web.StreamResponse()).prepare(request)
        await asyncio.sleep(int(request.query["timeoutSeconds"]) + 0.05)
        return response

    monkeypatch.setattr(view, "HEARTBEAT_SECONDS", 1)
    scripted.script["watch", "nodes"] = ends_on_time
    scripted.answer("list", "pods", listing(POD))
    board = await start("w0", scripted.kubeconfig).healthy()
    scripted.answer("list", "pods", listing(revision="50"))
    scripted.answer("list", "nodes", listing({"metadata": {"name": "w0"}}, revision="50"))
    await board.until(lambda: board.api_revision.value == 50 and not board.pod_names())


async def test_a_lagging_cache_is_no_restore(scripted, start):
    scripted.answer("list", "pods", listing(revision="50"))
    board = await start("w0", scripted.kubeconfig).healthy()
    assert board.api_revision.value == 100


async def test_a_watch_goes_on_from_a_bookmark(scripted, start, monkeypatch):
    async def bookmark(request):
        await (response := web.StreamResponse()).prepare(request)
        await response.write(b'{"type":"BOOKMARK","object":{"metadata":{"resourceVersion":"120"}}}\n')
        await asyncio.sleep(1.05)
        return response

    monkeypatch.setattr(mirror, "WATCH_SECONDS", 1)
    scripted.script["watch", "pods"] = bookmark
    board = start("w0", scripted.kubeconfig)
    await board.until(lambda: len(scripted.requests["watch", "pods"]) == 2)
    assert [request.query["resourceVersion"] for _, request in scripted.requests["watch", "pods"]] == ["100", "120"]
    assert len(scripted.requests["list", "pods"]) == 1


async def test_a_token_that_the_server_repeats_reaches_no_fact_or_log(scripted, start, caplog):
    caplog.set_level(logging.DEBUG)
    scripted.answer("list", "pods", json.dumps({"message": f"bad header: Bearer {scripted.token}"}), 500)
    scripted.answer("list", "services", "", 302, {"Location": f"/elsewhere?{scripted.token}"})
    scripted.answer("list", "endpoints", "junk", 200, {"Content-Encoding": "gzip", "Echo": scripted.token})
    board = await start("w0", scripted.kubeconfig, one_shot=True).settle()
    assert "bad header: Bearer <redacted>" in board.pods.problem
    assert board.api_service.problem
    assert board.tracked_objects.problem
    assert scripted.token not in board.describe() + caplog.text
    assert ("list", "elsewhere") not in scripted.requests


async def test_a_one_shot_makes_one_request_and_then_the_rest_together(scripted, start):
    together = asyncio.Barrier(3)

    async def after_the_others(_):
        await together.wait()
        return web.Response(body=listing())

    scripted.script = dict.fromkeys([("list", name) for name in ("pods", "services", "endpoints")], after_the_others)
    board = await start("w0", scripted.kubeconfig, one_shot=True).settle()
    assert board.pods.problem is None
    counts = {key[1]: len(requests) for key, requests in scripted.requests.items()}
    assert counts == {"nodes": 2, "pods": 1, "services": 1, "endpoints": 1}


async def test_a_list_that_ignores_the_page_size_is_never_held_whole(scripted, start):
    """As a server with a watch cache answers. The lab's has none."""

    async def every_pod(request):
        await (response := web.StreamResponse()).prepare(request)
        start, end = listing("pods").split('"pods"')
        for number in range(2500):
            pod = json.dumps({"metadata": {"name": f"web-{number}"}, "padding": "x" * 10_000}, separators=",:")
            await response.write(f"{',' if number else start}{pod}".encode())
        await response.write(end.encode())
        return response

    scripted.script["list", "pods"] = every_pod
    tracemalloc.start()
    try:
        board = await start("w0", scripted.kubeconfig, one_shot=True, probe_timeout=30, pod_grace=1e12).settle()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert len(board.pod_names()) == 2500
    assert peak < 10 << 20, "the list has 24 MiB, and the server's buffers count too"


async def test_a_list_gives_the_same_items_however_it_is_cut():
    chance = random.Random(1)
    traps = ['},{"metadata":', '"items":[', "\\", "]}", "é"]
    for _ in range(300):
        items = [{"metadata": {"name": chance.choice(traps)}, "items": [{}, {}]} for _ in range(chance.randrange(6))]
        text = (listing(*items) if chance.random() < 0.8 else json.dumps({"items": items}, indent=1)).encode()
        cuts = [0, *sorted(chance.sample(range(1, len(text)), chance.randrange(12))), len(text)]

        async def chunks(text=text, cuts=cuts):
            for start, end in pairwise(cuts):
                yield text[start:end]

        arrays = []
        rest = await read_list(SimpleNamespace(content=SimpleNamespace(iter_any=chunks)), 1 << 20, arrays.append)
        assert [item for array in arrays for item in json.loads(array)] + json.loads(rest)["items"] == items


@pytest.mark.parametrize("lasts", [False, True])
async def test_a_refused_list_is_tried_once_more_before_polling_takes_over(scripted, start, monkeypatch, lasts):
    """An API server that is starting refuses everything until it has read its roles."""
    monkeypatch.setattr(mirror, "MAX_FORBIDDEN_BACKOFF", 600)
    monkeypatch.setattr(mirror, "POLL_SECONDS", 0.05)

    async def get_node(_):
        if not lasts:
            scripted.script.pop(("list", "nodes"), None)
        return web.json_response({"metadata": {"name": "w0", "uid": "scripted"}})

    scripted.answer("list", "nodes", "", 403)
    scripted.script["list", "w0"] = get_node
    board = start("w0", scripted.kubeconfig)
    await board.until(lambda: scripted.requests["watch", "nodes"] or len(scripted.requests["list", "w0"]) > 5)
    assert bool(scripted.requests["watch", "nodes"]) != lasts
    assert len(scripted.requests["list", "nodes"]) == 3  # the first is the greeting
