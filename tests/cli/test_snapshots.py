import codecs
import gzip
import io
import json
import random
from pathlib import Path

import msgspec
import pytest

from lab.faults import inject
from nodeagent.diagnosis.assess import assess
from nodeagent.errors import InputError
from nodeagent.render.json import render_json
from nodeagent.render.page import render_page
from nodeagent.render.text import render_text
from nodeagent.snapshot_file import FORMAT, MAX_BYTES, encode_snapshot, read_snapshot
from tests import made_up

STORED = Path(__file__).parents[1] / "stored"
GOOD = encode_snapshot(made_up.made(made_up.NEW_SUBNET, made_up.VIP_DARK))


def read(data):
    return read_snapshot(io.BytesIO(data), "the file")


def test_a_saved_snapshot_gives_the_same_report_elsewhere(node, nodeagent, tmp_path):
    with inject(node, "node-recreated"):
        live = node.diagnose("-o", "json", "--save", tmp_path / "saved.json")
    elsewhere = {"TZ": "Asia/Tokyo", "NODEAGENT_LOG_WINDOW": "1s", "NODE_NAME": "laptop"}
    assert nodeagent("diagnose", "-o", "json", "--from", "saved.json", env=elsewhere) == (2, live.stdout, "")
    assert json.loads(live.stdout)["findings"][0]["reason"] == "ManagementPortSubnetMismatch"


def test_the_daemons_snapshot_replays_its_memory(node, nodeagent):
    with node.agent() as agent:
        agent.wait_for(lambda report: report["status"] != "unknown")
        with inject(node, "node-recreated-unchanged"):
            live = agent.wait_for(lambda report: "NodeRecreated" in str(report["findings"]))
            saved = agent.get("/snapshot").text.encode()
    replayed = json.loads(nodeagent("diagnose", "-o", "json", "--from", "-", stdin=saved)[1])
    assert replayed["history"] == live["history"]
    assert replayed["findings"][-1] == live["findings"][-1]


@pytest.mark.parametrize("stored", sorted(STORED.glob("snapshot-*.json")), ids=lambda path: path.name)
def test_what_an_earlier_release_saved_opens_whole(stored):
    snapshot = read(stored.read_bytes())
    assert json.loads(msgspec.json.encode(snapshot)) == json.loads(stored.read_text())["snapshot"]
    report = assess(snapshot).report
    assert made_up.story(report) == [
        "ManagementPortSubnetMismatch critical",
        "PodAnnotationMissing critical",
        "OVSTranslationLoop warning",
        "EndpointsRecreated warning",
        "NodeRecreated info",
        "ManagementPortUnreachable < ManagementPortSubnetMismatch",
        "LocalPodUnreachable < ManagementPortSubnetMismatch",
        "PodOutsideSubnet < ManagementPortSubnetMismatch",
    ]
    of_that_release = (STORED / f"metrics-{json.loads(stored.read_text())['written_by']}.prom").read_text()
    known = [check for check in report.checks if f'check="{check.name}"' in of_that_release]
    assert known and [check for check in known if check.status == "unknown"] == []


def test_every_format_has_a_stored_file():
    assert {path.name for path in STORED.glob("snapshot-*")} == {f"snapshot-{n}.json" for n in range(1, FORMAT + 1)}


def test_an_editors_changes_do_not_matter():
    indented = json.dumps(json.loads(GOOD), indent=2).replace("\n", "\r\n").encode()
    assert read(codecs.BOM_UTF8 + indented) == read(GOOD)


BEFORE = (
    b"Temporary namespace openshift-debug-x7k2p is created for debugging node...\n"
    b'Warning: would violate PodSecurity: {"hostNetwork": true}\n'
    b"Starting pod/n7-debug-4fz9q ...\nTo use host binaries, run `chroot /host`\n"
)
AFTER = b"\nRemoving debug pod ...\nerror: non-zero exit code from debug container\n"


@pytest.mark.parametrize(
    "data",
    [
        BEFORE + GOOD + AFTER,
        (BEFORE + GOOD + AFTER).replace(b"\n", b"\r\n"),
        b'{"level": "warning"}\n\x1b[0m' + GOOD.strip() + AFTER.strip(),
        BEFORE + json.dumps(json.loads(GOOD), indent=2, sort_keys=True).encode() + AFTER,
        gzip.compress(GOOD),
    ],
    ids=["plain", "through a terminal", "on the same line", "laid out anew", "as an incident is kept"],
)
def test_the_banners_of_oc_debug_do_not_matter(data):
    assert read(data) == read(GOOD)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (GOOD[:900], "truncated or damaged"),
        (b"", "not a nodeagent snapshot"),
        (b'{"kind": "Node", "format": 1}', "not a nodeagent snapshot"),
        (render_json(made_up.report()), "not a nodeagent snapshot"),
        (GOOD.replace(b'"format":1', b'"format":2'), "from a newer nodeagent"),
        (GOOD + b" " * MAX_BYTES, "over 16 MiB"),
        (gzip.compress(GOOD)[:-20], "truncated"),
        (GOOD.decode().encode("utf-16"), "UTF-16"),
        (BEFORE + AFTER, "not a nodeagent snapshot"),
        (BEFORE + GOOD[:900] + AFTER, "truncated or damaged"),
        (GOOD + GOOD, "more than one snapshot"),
    ],
    ids=[
        "truncated",
        "empty",
        "foreign",
        "a report",
        "newer",
        "oversized",
        "gzip",
        "utf-16",
        "only banners",
        "cut off between banners",
        "two",
    ],
)
def test_is_refused_with_the_cause(data, cause):
    with pytest.raises(InputError, match=cause):
        read(data)


def leaves(value):
    items = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, item in items:
        yield value, key
        yield from leaves(item)


def test_a_tampered_snapshot_is_refused_or_rendered_as_plain_text():
    chance = random.Random(5)
    original = json.loads((STORED / "snapshot-1.json").read_text())
    oddities = ["", "\x1b[2J\n<script>", "10.0.0.0/99", "::", 0, -1, 1e300, -1e18, 10**30, None, [], {}, True]
    outcomes = set()
    for _ in range(1500):
        tampered = json.loads(json.dumps(original))
        holder, key = chance.choice(list(leaves(tampered)))
        holder[key] = chance.choice(oddities)
        try:
            report = assess(read(json.dumps(tampered).encode())).report
        except InputError:
            outcomes.add("refused")
        else:
            outcomes.add("rendered")
            assert render_text(report).replace("\n", "").isprintable()
            assert "<script" not in render_page(report)
    assert outcomes == {"refused", "rendered"}
