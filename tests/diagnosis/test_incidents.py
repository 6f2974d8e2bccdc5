"""Where incidents begin and end, which snapshots they keep, and which give way."""

import random
from datetime import UTC, datetime, timedelta

import pytest
from msgspec.structs import replace

from nodeagent.diagnosis.assess import assess
from nodeagent.diagnosis.incidents import SNAPSHOTS_OF_ONE, Recorder
from nodeagent.diagnosis.retention import MAX_INCIDENTS, limit_bytes, limit_number
from nodeagent.model.facts.counters import Count
from nodeagent.model.incidents import Incident, KeptSnapshot, NodeIncidents, Span
from tests.made_up import NOW, edit, made, mp0, unreadable

OK = assess(made())
DOWN = assess(made(mp0(up=False)))
FULL = assess(made(edit("sysctls", conntrack_count=262144), edit("drops", conntrack=Count(9, 9))))
NEARLY_FULL = assess(made(edit("sysctls", conntrack_count=250000)))
BLIND = assess(made(unreadable("kernel")))


def with_findings(*findings):
    return replace(FULL, report=replace(FULL.report, findings=findings))


SYMPTOM = replace(FULL.report.findings[0], explained_by=DOWN.report.findings[0].reason)
BOTH = with_findings(DOWN.report.findings[0], SYMPTOM)  # FULL stands in for a symptom of DOWN


def at(assessment, second, step=0):
    return replace(assessment, snapshot=replace(assessment.snapshot, time=NOW + second + step, watched_for=second))


def time(second):
    return datetime.fromtimestamp(NOW + second, UTC)


def record(looks, stored=()):
    recorder = Recorder(stored)
    for second, assessment in looks.items():
        look = assessment if assessment.snapshot.watched_for is not None else at(assessment, second)
        recorder.note(look)
        if recorder.wants_snapshot(look):
            recorder.add_snapshot(look, second, 100)
    return recorder.incidents


def told(incidents):
    return [
        (
            each.reason,
            each.start.timestamp() - NOW,
            each.length.total_seconds(),
            each.state,
            [k.id for k in each.snapshots],
        )
        for each in incidents
    ]


MP0, TABLE = "ManagementPortDown", "ConntrackFull"


@pytest.mark.parametrize(
    ("looks", "expected"),
    [
        ({0: OK, 5: OK}, []),
        ({0: OK, 5: DOWN, 10: DOWN, 185: OK}, [(MP0, 5, 180, "ended", [5])]),
        ({0: DOWN, 3: FULL, 9: FULL}, [(MP0, 0, 3, "ended", [0]), (TABLE, 3, 6, "ongoing", [3])]),
        ({0: DOWN, 180: OK, 300: DOWN, 308: OK}, [(MP0, 0, 180, "ended", [0]), (MP0, 300, 8, "ended", [300])]),
        # A symptom that is seen just before its cause, and just after.
        ({0: FULL, 1: BOTH, 60: FULL, 62: OK}, [(MP0, 0, 62, "ended", [1])]),
        ({0: BOTH, 60: FULL, 90: OK}, [(MP0, 0, 60, "ended", [0]), (TABLE, 60, 30, "ended", [60])]),
        # A fuller picture, at once and later. The recovery does not take the place of the fault.
        ({0: DOWN, 2: BOTH, 4: DOWN, 6: OK}, [(MP0, 0, 6, "ended", [2])]),
        ({0: DOWN, 30: BOTH, 40: DOWN, 95: DOWN, 900: DOWN}, [(MP0, 0, 900, "ongoing", [0, 30, 95])]),
        # Not being able to tell.
        ({0: BLIND, 2: OK}, []),
        ({0: OK, 5: BLIND, 7: OK}, [(None, 5, 2, "ended", [5])]),
        ({0: DOWN, 20: BLIND, 22: DOWN, 30: OK}, [(MP0, 0, 30, "ended", [0, 22])]),
        ({0: DOWN, 20: BLIND, 50: OK}, [(MP0, 0, 20, "ended", [0]), (None, 20, 30, "ended", [20])]),
    ],
)
def test_incidents(looks, expected):
    assert told(record(looks)) == expected


def test_the_worst_severity_is_listed_and_each_moment_has_its_own_report():
    (incident,) = record({0: NEARLY_FULL, 100: FULL, 200: NEARLY_FULL, 300: OK})
    assert (incident.severity, incident.summary) == ("critical", FULL.report.findings[0].summary)
    assert [incident.snapshot_for(time(s)).status for s in (50, 150, 250)] == ["warning", "critical", "warning"]


def test_a_long_incident_keeps_its_first_its_worst_and_its_latest_snapshot():
    louder = with_findings(NEARLY_FULL.report.findings[0], replace(DOWN.report.findings[0], severity="warning"))
    louder = replace(louder, report=replace(louder.report, status="warning"))
    looks = {second: louder if second % 200 else NEARLY_FULL for second in range(0, 5000, 100)} | {1000: FULL}
    kept = [each.id for each in record(looks)[0].snapshots]
    assert (len(kept), {0, 1000, 4900} <= set(kept)) == (SNAPSHOTS_OF_ONE, True)


@pytest.mark.parametrize(
    ("looks", "expected"),
    [
        ({90: DOWN, 120: OK}, [(MP0, 0, 120, "ended", [0, 90])]),
        ({90: BLIND, 92: DOWN}, [(MP0, 0, 92, "ongoing", [0, 92])]),
        ({90: FULL, 91: BOTH}, [(MP0, 0, 91, "ongoing", [0, 91])]),
        ({90: OK}, [(MP0, 0, 60, "unwatched", [0])]),
        ({90: OK, 95: DOWN}, [(MP0, 0, 60, "unwatched", [0]), (MP0, 95, 0, "ongoing", [95])]),
        ({9000: DOWN}, [(MP0, 0, 60, "unwatched", [0]), (MP0, 9000, 0, "ongoing", [9000])]),
    ],
)
def test_a_restart_in_an_incident(looks, expected):
    assert told(record(looks, stored=record({0: DOWN, 60: DOWN}))) == expected


@pytest.mark.parametrize("step", [-3600, 3600])
def test_a_step_of_the_clock_does_not_change_the_length(step):
    (incident,) = record({0: DOWN, 20: at(DOWN, 20, step), 30: at(OK, 30, step)})
    assert told([incident]) == [(MP0, step, 30, "ended", [0])]
    assert incident.snapshots[0].time == incident.start


def incident(start, length, reason=MP0):
    snapshots = (KeptSnapshot(int(start), time(start), "critical", 100),)
    return Incident(time(start), time(start + length), "ended", "critical", reason, "", snapshots)


@pytest.mark.parametrize(("shortest", "longest", "reason"), [(8, 8, MP0), (1, 60, MP0), (600, 700, TABLE)])
def test_flapping_pushes_out_neither_an_outage_nor_its_report(shortest, longest, reason):
    outages = [incident(0, 180), incident(1000, 200), incident(2000, 4000)]
    kept, dropped, rng = list(outages), 0, random.Random(1)
    for number in range(400):
        kept.append(incident(10_000 + 800 * number, rng.uniform(shortest, longest), reason))
        dropped += limit_number(kept)
        limit_bytes(kept, 2000)
    assert (kept[:3], len(kept), dropped) == (outages, MAX_INCIDENTS, 303)
    assert (sum(len(each.snapshots) for each in kept), len(kept[-1].snapshots)) == (20, 1)


def test_old_outages_do_not_hold_every_place_for_good():
    kept = [incident(86400 * day, 3600) for day in range(MAX_INCIDENTS)]
    blips = [incident(86400 * MAX_INCIDENTS + 60 * number, 8) for number in range(30)]
    for blip in blips:
        kept.append(blip)
        limit_number(kept)
    assert kept[-30:] == blips


@pytest.mark.parametrize(
    ("start", "length", "found"),
    [(0, 1, 0), (100, 1, 0), (180, 1, 1), (180, 60, 2), (199, 1, None), (900, 60, 3), (-60, 60, None)],
)
def test_which_incident_stood_then(start, length, found):
    incidents = incident(0.7, 180.2), incident(180.9, 5), incident(200, 20), replace(incident(800, 5), state="ongoing")
    record = NodeIncidents(node="w0", kept_since=time(0), incidents=incidents)
    assert record.at(Span(time(start), timedelta(seconds=length))) == (None if found is None else incidents[found])
