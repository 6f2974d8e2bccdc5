"""The closer test of the way to the API and its check, on ways that no real link gives on demand."""

import itertools
from dataclasses import replace

import pytest

from nodeagent.model import facts as f
from nodeagent.sources.probes import https
from nodeagent.sources.probes.api_wire import ApiWireSource
from tests.made_up import answered, edit, facts, report, silent

SERVERS = tuple(f"198.51.100.{host}:6443" for host in (11, 12, 13))
BALANCER = "api-int.test:6443"


@pytest.fixture
def measured(board, settings, monkeypatch):
    """The fact of each look, with its findings. `losing` addresses lose every third connection."""

    async def run(looks, *, losing=(), dead=(), stalls=lambda segment: False):
        turns = {target: itertools.cycle((True, False, False)) for target in losing}

        async def connect(target, timeout, route):
            return silent(target) if target in dead or (target in losing and next(turns[target])) else answered(target)

        async def get_version(target, timeout, route, segment):
            return silent(target, phase="tls") if stalls(segment) else answered(target)

        monkeypatch.setattr(https, "connect", connect)
        monkeypatch.setattr(https, "get_version", get_version)
        source = ApiWireSource(replace(settings, probe_timeout=0.01), board, route=None)
        direct, *backends = (silent(target, phase="tls") for target in (BALANCER, *SERVERS))
        board.api_service.set(f.ApiService("uid", ("172.30.0.1:443",), SERVERS), valid_for=None)
        board.api_round.set(f.ApiRound((), (direct, *backends)), valid_for=None)
        seen = []
        for _ in range(looks):
            await source.look()
            seen.append((board.api_wire.value, findings(board.api_wire.value)))
        return seen

    return run


def findings(wire):
    direct, *backends = (silent(target, phase="tls") for target in (BALANCER, *SERVERS))
    found = report(facts(api_wire=wire), edit("api_paths", direct=direct, backends=tuple(backends))).findings
    return {finding.reason for finding in found} & {"PacketLoss", "PathMTUBlackhole"}


def at_full_size(segment):
    return segment is None


@pytest.mark.parametrize(
    ("way", "expected"),
    [
        ({"losing": SERVERS}, {"PacketLoss"}),
        ({"losing": SERVERS[1:], "dead": SERVERS[:1]}, {"PacketLoss"}),
        ({"losing": SERVERS[:1]}, set()),
        ({"losing": [BALANCER]}, set()),
        ({"dead": SERVERS}, set()),
        ({"stalls": at_full_size}, {"PathMTUBlackhole"}),
        ({"stalls": lambda segment: True}, set()),
    ],
    ids=["all lose", "all that answer lose", "one loses", "the balancer loses", "outage", "narrow", "hung servers"],
)
async def test_whose_fault_it_is(measured, way, expected):
    seen = await measured(3, **way)
    assert seen[-1][1] == set().union(*(found for _, found in seen)) == expected


@pytest.mark.parametrize("lossy", [SERVERS[0], BALANCER])
async def test_a_stall_amid_loss_is_recorded_and_is_no_blackhole(measured, lossy):
    [(wire, found)] = await measured(1, losing=[lossy], stalls=at_full_size)
    assert (wire.blackhole.target, found) == (BALANCER, set())


async def test_a_server_that_stalls_now_and_then_is_no_blackhole(measured):
    turns = itertools.cycle((True, True, False))
    [(wire, _)] = await measured(1, stalls=lambda segment: segment is None and next(turns))
    assert wire.blackhole is None


@pytest.mark.parametrize(("other", "expected"), [(f.Loss(24, 0), set()), (f.Loss(24, 24), {"PacketLoss"})])
def test_loss_that_outlasts_the_others_is_that_servers(other, expected):
    runs = {SERVERS[0]: f.Loss(24, 8), SERVERS[1]: other}
    assert findings(f.ApiWire(loss=f.Loss(72, 24), lossy_servers=SERVERS[:1], runs=runs)) == expected
