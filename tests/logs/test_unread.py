"""Saved logs are never `ok` for a part that was not read."""

import bz2
import gzip
import io
import lzma
import os
import tarfile
import zipfile

import pytest

from nodeagent.logs.lines import MAX_LINE
from nodeagent.saved_logs.report import report_on_logs
from tests.logs.messages import CHATTER, LOOP, in_container, line
from tests.logs.saved import calm, collected, judged, pod_log
from tests.made_up import NOW, check, story

HARMFUL = line(LOOP, NOW).encode()
ZSTD = b"\x28\xb5\x2f\xfd" + b"packed"


def tarred(content, name="ovs-vswitchd.log"):
    packed, member = io.BytesIO(), tarfile.TarInfo(name)
    member.size = len(content)
    with tarfile.open(fileobj=packed, mode="w") as archive:
        archive.addfile(member, io.BytesIO(content))
    return packed.getvalue()


def zipped(content):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("ovs-vswitchd.log", content)
    return packed.getvalue()


PACKED = {
    "xz": lzma.compress(HARMFUL),
    "bzip2": bz2.compress(HARMFUL),
    "gzip in gzip": gzip.compress(gzip.compress(HARMFUL)),
    "tar": tarred(HARMFUL),
    "zip": zipped(HARMFUL),
    "tar.xz in zip": zipped(lzma.compress(tarred(HARMFUL))),
}
UNREAD = {
    "zstd": (ZSTD, "zstd"),
    "UTF-16": (HARMFUL.decode().encode("utf-16"), "UTF-16"),
    "UTF-16 with no mark": (HARMFUL.decode().encode("utf-16-be"), "UTF-16"),
    "a hole": (calm(0).encode() + bytes(4096), "NUL bytes"),
    "a long line": (b"x" * 3 * MAX_LINE + b" " + HARMFUL, "past the first 16384"),
    "a message across the cut": (b"x" * (MAX_LINE - 70) + b" " + HARMFUL, "past the first 16384"),
    "a container's fragments": (
        (in_container("x" * 9000, NOW, "P") * 2 + in_container(HARMFUL.decode(), NOW)).encode(),
        "past the first 16384",
    ),
}


@pytest.mark.parametrize("kind", PACKED)
def test_what_the_standard_library_opens_is_read(tmp_path, kind):
    assert story(judged(tmp_path, {"clean.log": calm(0), "attachment": PACKED[kind]})) == ["OVSTranslationLoop warning"]


@pytest.mark.parametrize("kind", UNREAD)
def test_the_rest_is_named(tmp_path, kind):
    content, cause = UNREAD[kind]
    verdict = judged(tmp_path, {"clean.log": calm(0), "attachment": content})
    assert verdict.status == "unknown"
    assert "attachment (" in check(verdict, "log_files").detail
    assert cause in check(verdict, "log_files").detail


def test_a_binary_journal_is_named(tmp_path):
    verdict = judged(tmp_path, {"clean.log": calm(0), "system.journal": b"LPKSHHRH\0" + HARMFUL})
    assert (verdict.status, "journalctl --file" in check(verdict, "log_files").detail) == ("unknown", True)


def test_a_long_line_with_nothing_known_in_it_is_read(tmp_path):
    assert judged(tmp_path, line(CHATTER + " not found" * MAX_LINE, NOW)).status == "ok"


@pytest.mark.parametrize(
    ("path", "status"),
    [
        (pod_log("ovnkube-node-a", "ovn-controller"), "unknown"),
        ("mg/nodes/n7/n7_logs_kubelet.gz", "unknown"),
        ("mg/host_service_logs/masters/ovs-vswitchd_service.log", "unknown"),
        ("beside.log", "unknown"),
        (pod_log("router-1", "router", namespace="ingress"), "ok"),
        ("mg/monitoring/metrics.db", "ok"),
    ],
)
@pytest.mark.parametrize("content", [ZSTD, bytes(100)], ids=["zstd", "binary"])
def test_in_an_archive_only_the_networks_logs_must_be_read(tmp_path, path, content, status):
    assert (
        judged(tmp_path, {pod_log("p", "ovnkube-controller"): calm(0), path: content, **collected()}).status == status
    )


def test_a_folder_of_ones_own_is_read_whatever_its_name(tmp_path):
    assert judged(tmp_path, {"clean.log": calm(0), "network_logs/w7": HARMFUL}).status == "warning"


def test_an_archive_that_is_cut_short_is_unknown(tmp_path):
    first = tarred(calm(0).encode(), "mg/host_service_logs/masters/kubelet_service.log")[:1024]
    assert judged(tmp_path, first + tarred(bytes(5000), "mg/version")[:2000]).status == "unknown"


def test_a_very_deep_folder(tmp_path):
    folders = [str(tmp_path)]
    for _ in range(1200):
        folders.append(f"{folders[-1]}/d")
        os.mkdir(folders[-1])
    with open(f"{folders[-1]}/log", "wb") as log:
        log.write(HARMFUL)
    try:
        assert story(report_on_logs([str(tmp_path)])) == ["OVSTranslationLoop warning"]
    finally:  # pytest's own clearing up recurses
        os.remove(f"{folders[-1]}/log")
        for folder in reversed(folders[1:]):
            os.rmdir(folder)
