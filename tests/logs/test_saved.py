"""`nodeagent logs`."""

import gzip
import json
import os
import subprocess
import sys
import time
import tracemalloc
from pathlib import Path

import pytest

from nodeagent.saved_logs.report import report_on_logs
from tests.logs.messages import CHATTER, FLOW, HARMFUL, HARMLESS, LOOP, OPENED, SOUTHBOUND, UNLISTED, dropped, line
from tests.made_up import NOW, check, story

PLAIN = line(LOOP, NOW).rstrip()
SYSLOG = f"ovs|00050|{LOOP}"
MICROSECONDS = f"{NOW:.0f}000000"
KLOG = "E0105 10:00:00.120034    2817 worker.go:88] "
DIAL = f'{KLOG}Get "https://172.30.0.1:443/api": dial tcp 172.30.0.1:443: i/o timeout'
CNI = f"{KLOG}CNI request failed with status 400: '[shop/cart-0 5f0c9e network default NAD default] "


@pytest.fixture
def judge(tmp_path):
    def judge(*contents):
        for number, content in enumerate(contents):
            path = tmp_path / f"{number}.log"
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
            os.utime(path, (NOW + 3600, NOW + 3600))
        return report_on_logs([str(tmp_path)])

    return judge


def run(*arguments, stdin=b""):
    command = [Path(sys.executable).with_name("nodeagent"), "logs", *arguments]
    return subprocess.run(command, input=stdin, capture_output=True, timeout=120)


def journal_json(message, **options):
    entry = {"__REALTIME_TIMESTAMP": MICROSECONDS, "SYSLOG_IDENTIFIER": "ovs-vswitchd", "MESSAGE": message}
    return json.dumps(entry, **options)


FORMS = {
    "file": PLAIN,
    "console": PLAIN.replace(".000Z", "Z"),
    "oc logs --timestamps": f"2026-01-05T10:00:09.611519611Z {PLAIN}",
    "CRI": f"2026-01-05T11:00:09.611519611+01:00 stderr F {PLAIN}",
    "CRI fragments": f"2026-01-05T10:00:09Z stdout P {PLAIN[:70]}\n2026-01-05T10:00:09Z stdout F {PLAIN[70:]}",
    "CRI cut off": f"2026-01-05T10:00:09Z stdout P {PLAIN}",
    "docker": json.dumps({"log": f"{PLAIN}\n", "stream": "stderr", "time": "2026-01-05T10:00:09Z"}),
    "journal short": f"Jan 05 10:00:00 n7 ovs-vswitchd[812]: {SYSLOG}",
    "syslog": f"Jan  5 10:00:00 n7 ovs-vswitchd: {SYSLOG}",
    "journal short-precise": f"Jan 05 10:00:00.000211 n7 ovs-vswitchd[812]: {SYSLOG}",
    "journal short-iso": f"2026-01-05T12:00:00+0200 n7 ovs-vswitchd[812]: {SYSLOG}",
    "journal short-iso, newer": f"2026-01-05T05:00:00-05:00 n7 ovs-vswitchd[812]: {SYSLOG}",
    "journal short-full": f"Mon 2026-01-05 10:00:00 UTC n7 ovs-vswitchd[812]: {SYSLOG}",
    "journal short-unix": f"{NOW:.6f} n7 ovs-vswitchd[812]: {SYSLOG}",
    "journal json": journal_json(SYSLOG),
    "journal json, bytes": journal_json(list(SYSLOG.encode())),
    "journal json-seq": "\x1e" + journal_json(SYSLOG),
    "journal export": f"__REALTIME_TIMESTAMP={MICROSECONDS}\nMESSAGE={SYSLOG}",
    "journal verbose": f"Mon 2026-01-05 10:00:00.000211 UTC [s=1f;i=2]\n    MESSAGE={SYSLOG}",
    "BOM and CRLF": f"\ufeff{PLAIN}\r\n",
    "quoted in a mail": f">   \t{PLAIN}  ",
    "grep -n": f"sos/ovs-vswitchd.log:7712:{PLAIN}",
    "container's name": f"[pod/ovs-node-b4n9w/ovs-daemons] {PLAIN}",
    "no sequence number": f"2026-01-05T10:00:00Z {LOOP}",
    "in a string": json.dumps(json.dumps(PLAIN)),
    "Markdown": "`" + PLAIN.replace("|", "\\|").replace("_", "\\_") + "`",
    "no-break spaces": PLAIN.replace(" ", "\u00a0"),
    "coloured": PLAIN.replace("depth", "\x1b[01;31m\x1b[Kdepth\x1b[m\x1b[K"),
    "invalid bytes": b"\xff\x00 " + PLAIN.encode(),
    "gzip": gzip.compress(PLAIN.encode()),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_line_gives_the_same_finding(judge, form):
    (finding,) = judge(FORMS[form]).findings
    assert (finding.reason, finding.severity, finding.since.timestamp()) == ("OVSTranslationLoop", "warning", NOW)
    assert (finding.evidence["count"], finding.evidence["bridge"], finding.evidence["flow"]) == (1, "br-int", FLOW)
    assert ("time" in finding.evidence) == (form in ("journal short", "syslog", "journal short-precise"))


@pytest.mark.parametrize("text", [SYSLOG, f"[ 812.000211] n7 ovs-vswitchd[812]: {SYSLOG}"])
def test_no_time_is_made_up(judge, text):
    evidence = judge(text).findings[0].evidence
    assert (evidence["time"], "first" in evidence) == ("the log gives none", False)


def test_a_month_still_to_come_was_last_year(judge):
    assert judge(f"Dec 30 23:59:59 n7 ovs-vswitchd[8]: {SYSLOG}").findings[0].evidence["last"] == "2025-12-30T23:59:59Z"


@pytest.mark.parametrize("kind", HARMFUL)
def test_the_whole_catalogue_is_known(judge, kind):
    _, reason, message = HARMFUL[kind]
    (finding,) = judge("".join(line(message, NOW + 20 * step) for step in range(5))).findings
    assert (finding.reason, finding.evidence["count"], finding.evidence["line"]) == (reason, 5, 5)
    assert "  " not in finding.summary


def test_harmless_lines_are_ok_and_unlisted_warnings_are_owned_up_to(judge):
    client = (
        "Jan 05 10:00:00 n7 ovs-vsctl[9]: ovs|00002|reconnect|WARN|unix:/run/openvswitch/db.sock: connection dropped"
    )
    verdict = judge("".join(line(message, NOW) for message in HARMLESS + UNLISTED) + client)
    assert (verdict.status, verdict.findings) == ("ok", ())
    assert "3 lines with a warning or an error that the catalogue lacks" in check(verdict, "log_messages").detail


@pytest.mark.parametrize(
    ("text", "expected", "evidence"),
    [
        (DIAL, "ServiceVIPUnreachable critical", {"target": "172.30.0.1:443", "first": "2026-01-05T10:00:00Z"}),
        ("dial tcp [fd02::1]:443: connect: no route to host", "ServiceVIPUnreachable critical", {}),
        ("dial tcp 10.96.0.1:443: connect: connection refused", "ServiceVIPUnreachable warning", {}),
        (
            'time="2026-01-05T10:00:00Z" level=error msg="Failed to set annotation on pod cart-0 - '
            'etcdserver: request timed out"',
            "PodAnnotationMissing warning",
            {"pod": "cart-0", "first": "2026-01-05T10:00:00Z"},
        ),
        (
            f"{CNI}failed to get pod annotation: timed out waiting for the condition",
            "PodAnnotationMissing warning",
            {"namespace": "shop", "pod": "cart-0"},
        ),
        (
            CNI + r"failed to get annotations: pod \\\"cart-0\\\" not found",
            "PodUnknownToCNI warning",
            {"pod": "cart-0"},
        ),
        ("failed to get annotations: pod \u201ccart-0\u201d not found", "PodUnknownToCNI warning", {"pod": "cart-0"}),
        (f'{CNI}timed out waiting for pod after 1s: pods "cart-0" not found', "PodUnknownToCNI info", {}),
        (f"{CNI}timed out waiting for OVS port binding (ovn-installed)", "PodPortNotBound warning", {"pod": "cart-0"}),
        (f"{KLOG}failed to send CNI request: Post", "CNIServerDown warning", {}),
        (
            KLOG + r"sync failed: endpoints \"host-etcd-2\" not found",
            "EndpointsRecreated warning",
            {"kind": "endpoints"},
        ),
        (f'{KLOG}configmaps "etcd-endpoints" not found', "EndpointsRecreated warning", {"name": "etcd-endpoints"}),
        (f"{KLOG}etcdserver: request timed out", "EtcdUnavailable info", {}),
        (f"{KLOG}EtcdMembersDegraded: 2 of 3 members are available", "EtcdUnavailable info", {"members": "2 of 3"}),
        (f"{KLOG}Waiting for node n7 to start, no annotation found on node for subnet", "NodeSubnetMissing info", {}),
    ],
)
def test_messages_of_kubernetes_programs(judge, text, expected, evidence):
    verdict = judge(text)
    assert story(verdict) == [expected]
    assert verdict.findings[0].evidence.items() >= evidence.items()


@pytest.mark.parametrize(
    "text",
    [
        "dial tcp 172.30.0.10:443: i/o timeout",
        "dial tcp 172.30.0.1:4430: i/o timeout",
        "dial tcp 198.51.100.11:6443: connect: connection refused",
        'failed to set annotation on pod cart-0: pods "cart-0" not found',
        "canceled old pod sandbox: timed out waiting for OVS port binding",
        'endpoints "cart" not found',
        "EtcdMembersDegraded: No unhealthy members found",
    ],
)
def test_their_look_alikes(judge, text):
    verdict = judge(KLOG + text)
    assert (verdict.status, verdict.findings) == ("ok" if " pod " in text else "unknown", ())


def test_a_loop_explains_only_timeouts_of_its_own_time(judge):
    assert story(judge(PLAIN, DIAL)) == ["OVSTranslationLoop critical", "ServiceVIPUnreachable < OVSTranslationLoop"]
    assert story(judge(line(LOOP, NOW - 7200), DIAL)) == [
        "ServiceVIPUnreachable critical",
        "OVSTranslationLoop warning",
    ]


def test_a_finding_spans_files_and_restarts_and_says_where(judge, tmp_path):
    later = line(OPENED, NOW, 1) + line(CHATTER, NOW) * 999 + line(dropped(9), NOW, 6) + line(LOOP, NOW, 7)
    (finding,) = judge(later, "\n" + line(LOOP, NOW - 86400, 2) + line(LOOP, NOW - 3600, 3)).findings
    assert finding.evidence.items() >= {
        ("count", 3),
        ("suppressed_at_most", 9),
        ("first", "2026-01-04T10:00:00Z"),
        ("first_line", f"{tmp_path}/1.log:2"),
        ("last", "2026-01-05T10:00:00Z"),
        ("file", f"{tmp_path}/0.log"),
        ("line", 1002),
    }


def test_a_line_in_two_files_counts_once(judge):
    verdict = judge(PLAIN, FORMS["journal short"], DIAL, f"Jan 05 10:00:00 n7 kubelet[7]: {DIAL}")
    assert [finding.evidence["count"] for finding in verdict.findings] == [1, 1]


def test_a_connection_is_judged_by_how_its_own_log_ends(judge):
    lost, back = line(HARMFUL["southbound-lost"][2], NOW), line(f"reconnect|INFO|{SOUTHBOUND}: connected", NOW + 8)
    assert story(judge(lost + back)) == ["OVNControllerDisconnected info"]
    assert story(judge(lost, back)) == ["OVNControllerDisconnected warning"]


@pytest.mark.parametrize(
    ("kind", "at_the_end", "earlier"),
    [("flow-refused", ["warning"], ["info"]), ("port-contested", ["info"], ["info"]), ("unconfigured", [], [])],
)
def test_a_line_that_must_persist_weighs_less_where_the_log_goes_on_without_it(judge, kind, at_the_end, earlier):
    text = line(HARMFUL[kind][2], NOW)
    assert [finding.severity for finding in judge(text).findings] == at_the_end
    assert [finding.severity for finding in judge(text + line(CHATTER, NOW + 300)).findings] == earlier


@pytest.mark.parametrize("content", ["", "Dear support,\nit is broken.\n", PLAIN.encode("utf-16"), bytes(range(256))])
def test_what_it_does_not_understand_is_unknown(judge, content):
    verdict = judge(content)
    assert verdict.status == "unknown"
    assert "UTF-8 text" in check(verdict, "log_messages").detail


def test_a_damaged_gzip_gives_what_it_has_and_is_never_ok(judge):
    chatter = "".join(line(CHATTER, NOW + second / 100, second) for second in range(2, 5000))
    assert judge(gzip.compress(f"{PLAIN}\n{chatter}".encode())[:-200]).status == "warning"
    verdict = judge(gzip.compress(chatter.encode())[:-200])
    assert verdict.status == "unknown"
    assert "0.log (it is cut short" in check(verdict, "log_files").detail


def test_a_folder_is_walked_without_following_links_or_opening_pipes(tmp_path):
    logs = tmp_path / "must-gather/namespaces/ovn/pods/ovnkube-node/ovn-controller/logs"
    logs.mkdir(parents=True)
    (logs / "current.log").write_text(line(HARMFUL["long-poll"][2], NOW))
    (logs / "pod.yaml").write_text("kind: Pod\n")
    (tmp_path / "outside.log").write_text(PLAIN)
    (logs / "link.log").symlink_to(tmp_path / "outside.log")
    (logs / "up").symlink_to(tmp_path)
    os.mkfifo(logs / "pipe")
    verdict = report_on_logs([str(tmp_path / "must-gather")])
    assert [finding.summary for finding in verdict.findings] == ["One turn of ovn-controller's loop took 5000 ms."]
    assert check(verdict, "log_files").detail == f"understood nothing in 1 file, such as {logs}/pod.yaml"


def test_memory_does_not_grow_with_the_line_or_the_log(tmp_path):
    path = tmp_path / "large.log"
    path.write_text(line(CHATTER, NOW)[:-1])
    os.truncate(path, 100_000_000)
    with path.open("a") as log:
        log.writelines(
            f"\n{CNI.replace('cart-0', f'p{number}')}timed out waiting for pod flows" for number in range(3000)
        )
    tracemalloc.start()
    try:
        verdict = report_on_logs([str(path)])
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 3 << 20
    assert verdict.findings[0].evidence["count"] == 3000
    assert "NUL bytes" in check(verdict, "log_files").detail


@pytest.mark.parametrize(
    ("stdin", "status"), [(line(CHATTER, NOW), 0), (PLAIN, 1), (DIAL, 2), ("", 3)], ids=["0", "1", "2", "3"]
)
def test_exit_status(stdin, status):
    assert run("-", stdin=stdin.encode()).returncode == status


def test_json_from_compressed_standard_input_with_an_unusual_vip():
    text = f"{time.time():.6f} dial tcp 10.250.0.1:443: i/o timeout"
    done = run("-o", "json", "--service-vip", "10.250.0.1:443", "-", stdin=gzip.compress(text.encode()))
    (finding,) = json.loads(done.stdout)["findings"]
    assert (finding["reason"], finding["evidence"]["file"]) == ("ServiceVIPUnreachable", "standard input")


def test_text_from_a_log_or_a_file_name_stays_text(tmp_path):
    hostile = LOOP.replace("br-int", "--help") + " \x1b]0;title\x07"
    (tmp_path / "\x1b[2J\udcff.log").write_text(line(hostile, NOW) + line("util|EMER|\x1b[2J{flow}\u202e", NOW))
    text = run(tmp_path).stdout.decode()
    assert "ofproto/trace BRIDGE " in text
    assert "{flow}" in text
    assert text.replace("\n", "").isprintable()


def test_a_missing_path_is_one_line(tmp_path):
    done = run(tmp_path / "nope")
    assert (done.returncode, done.stdout) == (3, b"")
    assert done.stderr.decode() == f"nodeagent: {tmp_path}/nope: no such file or folder\n"
