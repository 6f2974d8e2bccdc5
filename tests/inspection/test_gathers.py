"""`inspect` on what `gather` wrote: whole, damaged, and beside another archive."""

import json
import shutil
from pathlib import Path

import msgspec
import pytest
from msgspec.structs import replace

from nodeagent.fleet.conflicts import Conflict
from nodeagent.fleet.gathered import FORMAT, MANIFEST, NODES, GatheredNode, Manifest
from nodeagent.fleet.verdict import Verdict
from nodeagent.inspection.gathers import joined
from nodeagent.inspection.survey import survey
from nodeagent.model.reasons import Reason
from tests.diagnosis.test_incidents import BLIND, DOWN, NEARLY_FULL, OK

STORED = Path(__file__).parents[1] / "stored"


def write(folder, reports, *missed, conflicts=(), time=OK.report.time):
    for name, assessment in reports.items():
        (folder / NODES / name).mkdir(parents=True)
        (folder / NODES / name / "report.json").write_bytes(msgspec.json.encode(replace(assessment.report, node=name)))
    manifest = Manifest(FORMAT, "0", time, (*map(GatheredNode, reports), *missed), conflicts)
    (folder / MANIFEST).write_bytes(msgspec.json.encode(manifest))
    return folder


def surveyed(*paths):
    return survey(list(map(str, paths)), lambda walk: None)


def told(*paths):
    table = surveyed(*paths).table()
    return table.status, {verdict.node: verdict.reason or verdict.status for verdict in table.nodes}


@pytest.mark.parametrize("number", range(1, FORMAT + 1))
def test_each_format_opens(number):
    report, notes = surveyed(STORED / f"gather-{number}").of_node("w0")
    stored = (STORED / f"gather-{number}" / NODES / "w0/report.json").read_text()
    assert json.loads(msgspec.json.encode(report))["checks"] == json.loads(stored)["checks"]
    assert any("OVS 3.1.0, OVN 23.03.1" in note for note in notes)


def test_each_node_has_its_agents_word_or_the_reason_why_not(tmp_path):
    def by_metrics(name, status, reason=None):
        return GatheredNode(name, problem="too old", verdict=Verdict(node=name, status=status, reason=reason))

    missed = by_metrics("d", "critical", "OVSDown"), by_metrics("e", "ok"), GatheredNode("f", problem="silent")
    write(tmp_path, {"a": OK, "b": DOWN, "c": BLIND}, *missed)
    expected = {"a": "ok", "b": "ManagementPortDown", "c": "unknown", "d": "OVSDown", "e": "unknown", "f": "unknown"}
    assert told(tmp_path) == ("critical", expected)
    assert surveyed(tmp_path).of_node("b")[0].findings == DOWN.report.findings


def test_a_conflict_between_nodes_is_named(tmp_path):
    write(tmp_path, {"a": OK, "b": OK}, conflicts=(Conflict(Reason.DuplicateChassisID, ("a", "b"), "The same."),))
    assert told(tmp_path) == ("critical", {"a": "DuplicateChassisID", "b": "DuplicateChassisID"})
    assert surveyed(tmp_path).of_node("a")[0].status == "critical"


@pytest.mark.parametrize("name", [MANIFEST, f"{NODES}/b/report.json"])
@pytest.mark.parametrize("content", [None, b"", b'{"format": 99}', b"[" * 100_000, b"\xff\xfe{\0"], ids=range(5))
def test_a_missing_or_damaged_file_is_never_ok(tmp_path, name, content):
    path = write(tmp_path, {"a": OK, "b": OK}) / name
    path.unlink() if content is None else path.write_bytes(content)
    assert told(tmp_path) == ("unknown", {"a": "ok", "b": "ok" if name == MANIFEST else "unknown"})


def test_line_ends_a_byte_order_mark_and_a_zip_file_change_nothing(tmp_path):
    for path in write(tmp_path / "case", {"a": DOWN}).rglob("*.json"):
        path.write_text(json.dumps(json.loads(path.read_text()), indent=1), "utf-8-sig", newline="\r\n")
    packed = shutil.make_archive(tmp_path / "packed", "zip", tmp_path / "case")
    assert told(packed) == ("critical", {"a": "ManagementPortDown"})


def test_of_two_folders_the_later_counts(tmp_path):
    write(tmp_path / "1", {"a": OK}, GatheredNode("b", problem="silent"), time=OK.report.time.replace(year=2027))
    write(tmp_path / "2", {"a": DOWN, "b": OK})
    assert told(tmp_path) == ("unknown", {"a": "ok", "b": "unknown"})


def test_an_agents_report_hides_no_fault_that_an_archive_shows():
    report = joined(NEARLY_FULL.report, DOWN.report, [])
    assert (report.status, [each.reason for each in report.findings]) == (
        "critical",
        ["ManagementPortDown", "ConntrackFull"],
    )
    assert joined(OK.report, BLIND.report, []) == OK.report
