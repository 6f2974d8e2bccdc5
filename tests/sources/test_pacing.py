"""The pure rules of when to probe, and of what to probe again."""

import pytest

from nodeagent.model.facts import Loss, Probe
from nodeagent.sources.probes.api_rounds import Rounds
from nodeagent.sources.probes.api_schedule import Plan, Schedule
from nodeagent.sources.probes.api_targets import Targets
from nodeagent.sources.probes.pacing import CanaryRounds, Rests
from nodeagent.sources.probes.prober import ProbeKind
from nodeagent.sources.probes.router import RouterSource
from nodeagent.sources.probes.wire_schedule import WireSchedule

PHASES = {".": None, "x": "connect", "s": "tls"}  # it answers, is silent, stalls


def states(targets, text):
    return {target: Probe(target, PHASES[mark]) for target, mark in zip(targets.all, text, strict=True)}


@pytest.mark.parametrize(("script", "passes"), [(".", True), ("x.", True), ("xx", False)])
async def test_a_failure_counts_only_if_its_one_retry_fails_too(board, settings, script, passes):
    remaining = list(script)

    async def attempt(target, timeout):
        return Probe(target, PHASES[remaining.pop(0)])

    [probe] = await RouterSource(settings, board).each(ProbeKind("test", "host", attempt), ["a"])
    assert (probe.ok, remaining) == (passes, [])
    assert board.probe_counts.value["test"].failures == script.count("x")


@pytest.mark.parametrize(
    ("known", "rounds", "result", "tries"),
    [
        pytest.param("...", ["..."], "...", [1], id="healthy"),
        pytest.param("...", ["x..", "..."], "...", [1, 1], id="one failure"),
        pytest.param("...", ["x..", "x.."], "x..", [1, 1], id="two"),
        pytest.param("x..", ["x.."], "x..", [1], id="known"),
        pytest.param("...", ["x..", "xxx", "xxx"], "xxx", [1, 1, 1], id="an outage begins midway"),
        pytest.param("...", ["xx.", ".x."], ".x.", [1, 16], id="the VIP led to a dead server"),
        pytest.param("...", ["x..", "xx.", ".x."], ".x.", [1, 1, 16], id="to one that died meanwhile"),
        pytest.param("xxx", ["x..", "..."], "...", [1, 1], id="an outage ends midway"),
        pytest.param("...", ["ss.", "ss."], "ss.", [1, 16], id="a stall stays a stall"),
    ],
)
def test_rounds_at_the_vip_and_two_servers(known, rounds, result, tries):
    targets = Targets(("vip",), None, ("a", "b"))
    look, made = Rounds(targets, states(targets, known), Plan(frozenset(), frozenset(targets.all))), []
    for answers in rounds:
        assert not look.is_confirmed
        made.append(look.tries("vip"))
        look.note(states(targets, answers))
    assert (look.is_confirmed, made) == (True, tries)
    assert [look.results[target].failed_phase for target in targets.all] == [PHASES[mark] for mark in result]


@pytest.mark.parametrize(("known", "requests"), [("sxs", {"vip", "direct", "a"}), ("xxx", set())])
def test_when_one_address_recovers_only_a_request_can_show_that_a_stalled_one_has_not(known, requests):
    targets = Targets(("vip",), "direct", ("a",))
    look = Rounds(targets, states(targets, known), Plan(frozenset({"direct"}), frozenset()))
    look.note({"direct": Probe("direct")})
    assert (look.is_confirmed, look.plan.requests) == (False, requests)


@pytest.mark.parametrize(("answers", "noted"), [("ss.", ("a",)), ("sss", ()), ("sx.", ()), ("xs.", ()), ("s..", ())])
def test_which_stalled_servers_are_noted_beside_the_vip(answers, noted):
    targets = Targets(("vip",), None, ("a", "b"))
    look = Rounds(targets, {}, Plan(frozenset(), frozenset(targets.all)))
    look.note(states(targets, answers))
    assert look.results["vip"].stalled_servers == noted


@pytest.mark.parametrize(
    ("answers", "most_requests", "most_connections"),
    [(".....", 2.1, 33), ("....x", 2.1, 36), ("xxxxx", 0, 31), ("sssss", 6, 6)],
    ids=["healthy", "one server down", "all down", "all stalled"],
)
def test_the_schedule_keeps_to_its_budget_and_forgets_no_address(answers, most_requests, most_connections):
    targets = Targets(("vip",), "direct", ("a", "b", "c"))
    known, schedule, minutes = states(targets, answers), Schedule(5), 10
    plans = [schedule.next_plan(second, targets, known) for second in range(0, 60 * minutes, 5)]
    assert sum(len(plan.requests) for plan in plans) <= most_requests * minutes
    assert sum(len(plan.requests | plan.connects) for plan in plans) <= most_connections * minutes
    assert {t for plan in plans for t in plan.requests} == {t for t in known if known[t].failed_phase != "connect"}
    assert {t for plan in plans for t in plan.requests | plan.connects} == set(known)


@pytest.mark.parametrize(
    ("lost", "is_cut_off", "runs", "lasts"),
    [
        pytest.param([23, 23, 23], False, 3, True, id="lossy"),
        pytest.param([23, 24, 23, 23, 23], False, 5, True, id="throttled"),
        pytest.param([24] * 6, False, 1, False, id="outage"),
        pytest.param([23] + [24] * 6, False, 3, False, id="an outage begins in a run"),
        pytest.param([24] + [23] * 4, True, 4, True, id="silence, and the peers are silent too"),
        pytest.param([24] + [23] * 4, False, 1, False, id="silence, and a peer answers"),
        pytest.param([0] * 5, True, 1, False, id="no loss, and the peers are silent"),
        pytest.param([0] * 61, False, 2, False, id="the rest ends"),
    ],
)
def test_a_lossy_way_is_followed_and_a_dead_server_is_left_alone(lost, is_cut_off, runs, lasts):
    schedule, remaining = WireSchedule(5), list(lost)
    for now in (5.05 * beat for beat in range(len(lost))):
        is_due = schedule.is_due(now, has_trouble=True, is_cut_off=is_cut_off)
        lasting = is_due and schedule.note(now, {"a": Loss(24, remaining.pop(0))}, size_matters=False)
    assert (len(lost) - len(remaining), bool(lasting)) == (runs, lasts)


@pytest.mark.parametrize(
    ("lost", "size_matters", "goes_on"), [((8, 8), False, True), ((8, 0), False, False), ((0, 0), True, True)]
)
def test_one_sound_server_ends_the_test_unless_size_matters(lost, size_matters, goes_on):
    schedule = WireSchedule(5)
    schedule.note(0, {"a": Loss(24, lost[0]), "b": Loss(24, lost[1])}, size_matters=size_matters)
    assert schedule.is_due(5, has_trouble=True, is_cut_off=False) == goes_on


@pytest.mark.parametrize(
    ("beats", "turns"),
    [([0, 5, 10, 15, 20], [0, 15]), ([0, 4.6, 9.1, 13.7], [0, 13.7]), ([0, 1, 2, 3], [0])],
    ids=["on time", "early beats", "woken often"],
)
def test_work_rests_for_its_intervals(beats, turns):
    rests = Rests(5)
    assert [now for now in beats if rests.take_turn("work", now, 3)] == turns
    rests.end("work")
    assert rests.is_over("work", beats[-1])


@pytest.mark.parametrize(
    ("calls", "are_new", "next_at"),
    [
        pytest.param([(7, 0), (8, 5)], [True, True], 6.02, id="each its own"),
        pytest.param([(7, 0), (7, 0.2)], [True, False], 1.02, id="called again at once"),
        pytest.param([(7, 0), (7, 1.1)], [True, False], 1.6, id="still the old one"),
    ],
)
def test_when_the_canary_has_a_new_round(calls, are_new, next_at):
    rounds = CanaryRounds()
    assert [rounds.is_new(number, now, now) for number, now in calls] == are_new
    assert rounds.next_at == pytest.approx(next_at)
