"""One healthy cluster's archives: repacked, changed, damaged and joined."""

import gzip
import hashlib
import io
import json
import os
import pty
import random
import re
import shutil
import subprocess
import sys
import tarfile
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
import yaml
from msgspec.structs import replace

from lab.archives.files import write, write_list, write_object
from lab.archives.must_gather import OVN_NAMESPACE, pod_name, write_must_gather
from lab.archives.sosreport import write_sosreport
from lab.cluster import Lab
from nodeagent.errors import InputError
from nodeagent.fleet.gathered import GatheredNode
from nodeagent.inspection.ovsdb_file import read_database
from nodeagent.inspection.survey import survey
from nodeagent.saved_logs.report import report_on_logs
from nodeagent.snapshot_file import read_snapshot
from tests.diagnosis.test_incidents import DOWN
from tests.inspection.obfuscating import STYLES, obfuscate
from tests.inspection.running import as_json, run, verdicts
from tests.inspection.test_gathers import write as write_gathered

ALL_OK = {"w0": "ok", "w1": "ok", "w2": "ok"}
SUBNETS = "k8s.ovn.org/node-subnets"
STORE = "network_logs/ovnk_database_store.tar.gz"
LINKS = "sos_commands/networking/ip_-d_address"
ROUTES = "sos_commands/networking/ip_route_show_table_all"
OVS_LOG = "var/log/openvswitch/ovs-vswitchd.log"
LOOP = "|00099|ofproto_dpif_xlate(handler1)|WARN|over max translation depth 64 on bridge br-int while processing tcp\n"


@pytest.fixture(scope="module")
def collected(tmp_path_factory):
    folder = tmp_path_factory.mktemp("collected")
    with Lab(nodes=3, tunnels=True, families="dual", control_plane_node=True) as lab:
        for node in lab.nodes:
            node.forget()
        saved = tmp_path_factory.mktemp("live") / "w1.json"
        lab.nodes[1].diagnose("--kubeconfig", lab.agent_kubeconfig, "--save", saved)
        return SimpleNamespace(
            folder=folder,
            must_gather=write_must_gather(lab, folder).relative_to(folder),
            sosreport=write_sosreport(lab.nodes[1], folder).relative_to(folder),
            pods={node.name: pod_name(node) for node in lab.nodes},
            live=read_snapshot(io.BytesIO(saved.read_bytes()), "w1.json"),
        )


@pytest.fixture
def case(collected, tmp_path):
    return shutil.copytree(collected.folder, tmp_path / "case", symlinks=True)


@pytest.fixture
def must_gather(collected, case):
    return case / collected.must_gather


@pytest.fixture
def sosreport(collected, case):
    return case / collected.sosreport


def inspected(*paths):
    return survey(list(map(str, paths)), lambda walk: None)


def causes(*paths):
    return {verdict.node: verdict.reason or verdict.status for verdict in inspected(*paths).table().nodes}


def notes(*paths):
    return " ".join(inspected(*paths).table().notes)


def edit(path, change):
    item = yaml.safe_load(path.read_text())
    change(item)
    write_object(path, item)


def node_file(must_gather, name):
    return must_gather / f"cluster-scoped-resources/core/nodes/{name}.yaml"


def annotate(must_gather, name, annotations):
    edit(node_file(must_gather, name), lambda node: node["metadata"]["annotations"].update(annotations))


def change_database(must_gather, pod, change):
    """`change` returns the new content of the pod's southbound database, or None."""
    with tarfile.open(must_gather / STORE) as tar:
        files = {member.name: tar.extractfile(member).read() for member in tar}
    name = f"ovnk_database_store/{pod}_sbdb"
    files[name] = change(files[name])
    with tarfile.open(must_gather / STORE, "w:gz") as tar:
        for name, content in files.items():
            if content is not None:
                member = tarfile.TarInfo(name)
                member.size = len(content)
                tar.addfile(member, io.BytesIO(content))


def ended(must_gather):
    return datetime.fromisoformat((must_gather / "timestamp").read_text().splitlines()[-1][:26]).replace(tzinfo=UTC)


def stamp(time):
    return f"{time:%Y-%m-%dT%H:%M:%S}Z"


def move_sosreport(sosreport, time):
    write(sosreport / "sos_commands/date/date_--utc", f"{time:%a %b %d %H:%M:%S} UTC {time:%Y}\n")


def test_a_healthy_cluster(must_gather, sosreport):
    result = run(must_gather)
    assert (result.returncode, result.stderr) == (0, "")
    assert re.search(r"^ok +3 +- +- +w0, w1, w2$", result.stdout, re.MULTILINE)
    assert "A must-gather cannot tell" in result.stdout
    assert verdicts(sosreport) == {"w1": "ok"}
    assert verdicts(must_gather, sosreport) == ALL_OK


@pytest.mark.parametrize("without", [None, "var/lib/openvswitch/conf.db"])
def test_a_sosreport_gives_the_facts_that_the_live_node_gave(collected, must_gather, sosreport, without):
    if without:
        (sosreport / without).unlink()
    (saved,) = inspected(must_gather, sosreport).nodes["w1"].snapshots()
    facts, live = saved.facts, collected.live.facts
    kernel = live.kernel.value
    assert facts.switch.value == live.switch.value
    assert set(facts.kernel.value.routes) == set(kernel.routes)
    assert replace(facts.kernel.value, routes=kernel.routes, router_neighbours=kernel.router_neighbours) == kernel
    assert replace(facts.sysctls.value, conntrack_count=0) == replace(live.sysctls.value, conntrack_count=0)
    assert facts.southbound.value.management_port == live.southbound.value.management_port
    assert facts.pods.value.networked == live.pods.value.networked
    assert facts.api_service.value == live.api_service.value


def test_archives_inside_archives(case, must_gather, sosreport, tmp_path):
    outer = tmp_path / "outer"
    shutil.make_archive(outer / "attachment", "gztar", must_gather.parent)
    shutil.make_archive(tmp_path / "collector/w1", "xztar", case, sosreport.name)
    shutil.make_archive(outer / "sos-collector", "zip", tmp_path / "collector")
    found = inspected(shutil.make_archive(tmp_path / "bug", "zip", outer))
    assert {verdict.node: verdict.status for verdict in found.table().nodes} == ALL_OK
    assert found.nodes["w1"].sosreport and not found.contents.damage


def test_a_changed_subnet_marks_that_node_alone(must_gather):
    annotate(must_gather, "w2", {SUBNETS: '{"default":["10.131.8.0/23"]}'})
    assert causes(must_gather) == ALL_OK | {"w2": "ManagementPortStaleInOVN"}
    result = run(must_gather, "--node", "w2")
    assert result.returncode == 2
    assert "10.131.8.2" in result.stdout and "spec.nodeName=w2" in result.stdout
    assert as_json(must_gather, "--node", "w1")["status"] == "ok"
    assert "the nodes are w0, w1, w2" in run(must_gather, "--node", "w9").stderr


def test_a_conflict_is_in_the_table_and_in_the_nodes_report(must_gather):
    for name in ("w0", "w2"):
        annotate(must_gather, name, {"k8s.ovn.org/node-chassis-id": "cloned"})
    assert causes(must_gather) == {"w0": "DuplicateChassisID", "w1": "ok", "w2": "DuplicateChassisID"}
    report, _ = inspected(must_gather).of_node("w2")
    assert (report.status, report.findings[0].reason) == ("critical", "DuplicateChassisID")


@pytest.mark.parametrize(
    ("change", "status"),
    [(lambda text: None, "unknown"), (lambda text: b"", "unknown"), (lambda text: text + b"OVSDB JSON 9", "ok")],
    ids=["missing", "empty", "copied in the middle of a write"],
)
def test_a_node_needs_its_own_database(collected, must_gather, change, status):
    change_database(must_gather, collected.pods["w1"], change)
    assert causes(must_gather) == ALL_OK | {"w1": status}


def test_a_database_that_ends_long_before_the_collection(collected, must_gather):
    change_database(must_gather, collected.pods["w1"], lambda text: text[:-9])
    write(must_gather / "timestamp", f"{ended(must_gather) + timedelta(hours=1):%Y-%m-%d %H:%M:%S} +0000 UTC\n")
    assert causes(must_gather) == ALL_OK | {"w1": "unknown"}
    assert f"{collected.pods['w1']}_sbdb: it is cut short" in notes(must_gather)


def test_databases_from_a_separate_gathering(must_gather):
    write(must_gather.parent / "another-image" / STORE, (must_gather / STORE).read_bytes())
    (must_gather / STORE).unlink()
    assert set(causes(must_gather).values()) == {"unknown"}
    assert causes(must_gather.parent) == ALL_OK


def test_of_two_must_gathers_the_later_counts(must_gather, tmp_path):
    later = shutil.copytree(must_gather, tmp_path / "later")
    write(later / "timestamp", f"{ended(later) + timedelta(hours=1):%Y-%m-%d %H:%M:%S} +0000 UTC\n")
    annotate(must_gather, "w2", {SUBNETS: '{"default":["10.131.8.0/23"]}'})
    assert causes(later, must_gather) == causes(must_gather, later) == ALL_OK
    assert f"the same nodes: {must_gather}" in notes(must_gather, later)


def test_programs_that_run_and_do_no_work_by_logs_collected_minutes_before_the_end(collected, must_gather):
    def log(node, container, line):
        times = (ended(must_gather) - timedelta(seconds=ago) for ago in (270, 240, 200))
        folder = must_gather / "namespaces" / OVN_NAMESPACE / "pods" / collected.pods[node] / container / container
        write(folder / "logs/current.log", "".join(f"{stamp(time)} {line.format(time)}\n" for time in times))

    write(must_gather / "timestamp", f"{ended(must_gather) + timedelta(minutes=5):%Y-%m-%d %H:%M:%S.%f} +0000 UTC\n")
    refused = "reflector.go:9] Failed to watch *v1.Pod: failed to list *v1.Pod: Unauthorized"
    log("w1", "ovnkube-controller", "E{0:%m%d %H:%M:%S.%f} 7 " + refused)
    full = "ovsdb_server|ERR|I/O error: /etc/ovn/ovnsb_db.db: write failed (No space left on device)"
    log("w2", "sbdb", "{0:%Y-%m-%dT%H:%M:%S}.000Z|00090|" + full)
    assert causes(must_gather) == ALL_OK | {"w1": "OVNKubeOutOfSync", "w2": "OVNDatabaseDown"}


def test_ovnkubes_pod(collected, must_gather):
    def crash(pods):
        pods["items"][1]["status"]["containerStatuses"][1]["state"] = {"waiting": {"reason": "CrashLoopBackOff"}}
        del pods["items"][2]

    folder = must_gather / "namespaces" / OVN_NAMESPACE
    edit(folder / "core/pods.yaml", crash)
    assert causes(must_gather) == ALL_OK | {"w1": "OVNKubeDown"}
    shutil.rmtree(folder / "pods" / collected.pods["w2"])
    assert causes(must_gather)["w2"] == "unknown"


def test_a_node_whose_kubelet_is_silent_or_whose_node_is_unreadable(must_gather):
    edit(node_file(must_gather, "w1"), lambda node: node["status"]["conditions"][0].update(status="Unknown"))
    node_file(must_gather, "w2").write_text("metadata: [")
    assert causes(must_gather) == {"w0": "ok", "w1": "unknown", "w2": "unknown"}
    assert "w2.yaml: it is not YAML" in notes(must_gather)


@pytest.mark.parametrize(("minutes", "cause"), [(1, "unknown"), (30, "NodeSubnetMissing")])
def test_a_node_that_has_just_joined(must_gather, minutes, cause):
    created = stamp(ended(must_gather) - timedelta(minutes=minutes))
    metadata = {"name": "w3", "creationTimestamp": created, "annotations": {"k8s.ovn.org/node-id": "9"}}
    write_object(node_file(must_gather, "w3"), {"metadata": metadata})
    assert causes(must_gather) == ALL_OK | {"w3": cause}


def test_a_windows_node_is_left_out(must_gather):
    metadata = {"name": "win", "labels": {"kubernetes.io/os": "windows"}}
    write_object(node_file(must_gather, "win"), {"metadata": metadata})
    assert (inspected(must_gather).table().status, causes(must_gather)) == ("ok", ALL_OK)
    assert "Windows runs neither OVN nor an agent: win." in notes(must_gather)


def test_another_network_plugin(must_gather):
    networks = must_gather / "cluster-scoped-resources/config.openshift.io/networks.yaml"
    edit(networks, lambda found: found["items"][0]["status"].update(networkType="OpenShiftSDN"))
    annotate(must_gather, "w2", {SUBNETS: "left over"})
    result = run(must_gather)
    assert result.returncode == 3
    assert re.search("unknown +3 +the cluster does not run OVN-Kubernetes", result.stdout)


def test_a_sosreport_of_another_machine(sosreport):
    for folder in ("var/lib", "var/log/pods", "sos_commands/openvswitch", "sos_commands/crio"):
        shutil.rmtree(sosreport / folder)
    write(sosreport / LINKS, (sosreport / LINKS).read_text().replace("ovn-k8s-mp0", "tun0"))
    (verdict,) = inspected(sosreport).table().nodes
    assert (verdict.status, verdict.problem) == ("unknown", "the node does not run OVN-Kubernetes")


@pytest.mark.parametrize(("seconds_before", "cause"), [(60, "OVSTranslationLoop"), (3600, "ok")])
def test_a_journals_line_counts_for_its_host_and_only_while_recent(must_gather, seconds_before, cause):
    start = ended(must_gather) - timedelta(days=800)
    lines = (f"{time:%Y-%m-%d %H:%M:%S} +0000 UTC\n" for time in (start, start + timedelta(minutes=30)))
    write(must_gather / "timestamp", "".join(lines))
    logged = start - timedelta(seconds=seconds_before)
    line = f"{logged:%b %d %H:%M:%S}.000000 w2.lab.test ovs-vswitchd[7]: ovs{LOOP}"
    write(must_gather / "host_service_logs/masters/ovs-vswitchd_service.log", line)
    assert causes(must_gather) == ALL_OK | {"w2": cause}


@pytest.mark.parametrize(
    ("failing", "minutes_ago", "changed"),
    [
        ([], 1, {}),
        (["kubernetes-default-service-cluster-0"], 1, {"w0": "PodCannotReachVIP"}),
        (["kubernetes-default-service-cluster-0"], 60, {}),
        (["network-check-target-w2"], 1, {"w2": "unknown"}),
        (["network-check-target-w1", "network-check-target-w2"], 1, {"w0": "unknown"}),
    ],
)
def test_openshifts_connectivity_checks(must_gather, failing, minutes_ago, changed):
    pods = yaml.safe_load((must_gather / "namespaces/openshift-network-diagnostics/core/pods.yaml").read_text())
    source = next(pod["metadata"]["name"] for pod in pods["items"] if pod["spec"]["nodeName"] == "w0")
    tries = [{"time": stamp(ended(must_gather) - timedelta(minutes=minutes_ago + n))} for n in range(3)]
    checks = [
        {
            "metadata": {"name": f"network-check-source-w0-to-{target}"},
            "spec": {"sourcePod": source, "targetEndpoint": "172.30.0.1:443"},
            # One failed try is no failure.
            "status": {"failures": tries[: 2 if target in failing else 1], "successes": tries[2:]},
        }
        for target in ("kubernetes-default-service-cluster-0", *(f"network-check-target-{name}" for name in ALL_OK))
    ]
    write_list(must_gather / "pod_network_connectivity_check/checks.yaml", "PodNetworkConnectivityCheck", checks)
    assert causes(must_gather) == ALL_OK | changed
    obfuscate(must_gather, "consistent")
    assert causes(must_gather) == dict.fromkeys(ALL_OK, "unknown") | changed


@pytest.mark.parametrize("name", [LINKS, ROUTES, "sos_commands/date/date_--utc"])
@pytest.mark.parametrize("content", [None, "", "timeout: failed to run command\n"])
def test_a_sosreport_without_an_essential_file(sosreport, name, content):
    (sosreport / name).unlink()
    if content is not None:
        write(sosreport / name, content)
    assert causes(sosreport) == {"w1": "unknown"}


def test_a_sosreport_with_a_route_gone_or_no_ovs_log(sosreport):
    routes = (sosreport / ROUTES).read_text()
    write(sosreport / ROUTES, re.sub(r"10\.128\.0\.0/14 via .*\n", "", routes))
    assert causes(sosreport) == {"w1": "ManagementPortRouteMissing"}
    write(sosreport / ROUTES, routes)
    for file in sosreport.rglob("*ovs-vswitchd*"):
        file.unlink()
    assert causes(sosreport) == {"w1": "unknown"}


@pytest.mark.parametrize("packing", [None, "gztar"])
def test_a_link_counts_only_inside_the_archive(must_gather, sosreport, tmp_path, packing):
    def with_link_to(target):
        (sosreport / OVS_LOG).unlink()
        (sosreport / OVS_LOG).symlink_to(target)
        return causes(shutil.make_archive(tmp_path / "sos", packing, sosreport) if packing else sosreport)["w1"]

    tail = "sos_strings/openvswitch/var.log.openvswitch.ovs-vswitchd.log.tailed"
    for file in (sosreport / tail, sosreport.parent / "outside"):
        write(file, stamp(ended(must_gather)) + LOOP)
    assert with_link_to(f"../../../{tail}") == "OVSTranslationLoop"
    for target in ("../../../../outside", sosreport.parent / "outside"):
        assert with_link_to(target) in ("ok", "unknown")


def test_container_logs_from_crictl(sosreport):
    shutil.rmtree(sosreport / "var/log/pods")
    (snapshot,) = inspected(sosreport).nodes["w1"].snapshots()
    assert snapshot.facts.ovn_controller_log.value.claimed_management_port


def test_archives_from_different_days_are_each_judged_at_their_own_time(must_gather, sosreport):
    later = ended(must_gather) + timedelta(days=2)
    move_sosreport(sosreport, later)
    assert causes(must_gather, sosreport) == ALL_OK
    assert "apart" in notes(must_gather, sosreport)
    write(sosreport / OVS_LOG, stamp(later) + LOOP)
    annotate(must_gather, "w1", {SUBNETS: '{"default":["10.131.8.0/23"]}'})
    report, _ = inspected(must_gather, sosreport).of_node("w1")
    reasons = [finding.reason for finding in report.findings]
    assert {"OVSTranslationLoop", "ManagementPortSubnetMismatch", "PodOutsideSubnet"} <= set(reasons)
    assert len(reasons) == len(set(reasons))


def test_a_cut_archive_gives_its_nodes_but_is_not_ok(must_gather, tmp_path):
    write(must_gather / "zz-last", random.Random(0).randbytes(100_000))
    packed = shutil.make_archive(tmp_path / "cut", "gztar", must_gather)
    os.truncate(packed, os.path.getsize(packed) - 50_000)
    report = as_json(packed)
    assert (report["status"], {node["status"] for node in report["nodes"]}) == ("unknown", {"ok"})
    assert f"Could not read all of {packed}: it is cut short." in report["notes"]


def test_no_damage_to_one_file_crashes_or_alarms(case):
    chance = random.Random(2)
    files = sorted(file for file in case.rglob("*") if file.is_file() and file.stat().st_size)
    for file in chance.sample(files, 40):
        whole = file.read_bytes()
        file.write_bytes(chance.choice([whole[: chance.randrange(len(whole))], chance.randbytes(300), b"- [1]\n"]))
        assert set(causes(case).values()) <= {"ok", "unknown"}, file
        file.write_bytes(whole)


@pytest.mark.parametrize("style", STYLES)
def test_an_obfuscated_archive_says_so_and_raises_no_alarm(case, must_gather, sosreport, style):
    obfuscate(case, style)
    for paths in ([must_gather], [sosreport], [must_gather, sosreport]):
        table = inspected(*paths).table()
        assert {(node.status, node.problem) for node in table.nodes} == {("unknown", "the archive is obfuscated")}
        assert "on the original" in table.notes[0]
        logs = report_on_logs(list(map(str, paths)))
        assert logs.status == "unknown" and "obfuscated" in logs.checks[-1].detail


@pytest.mark.parametrize("style", STYLES)
def test_what_needs_no_address_is_still_found(case, must_gather, sosreport, style):
    def crash(pods):
        pods["items"][2]["status"]["containerStatuses"][1]["state"] = {"waiting": {"reason": "CrashLoopBackOff"}}

    edit(must_gather / "namespaces" / OVN_NAMESPACE / "core/pods.yaml", crash)
    edit(node_file(must_gather, "w0"), lambda node: node["metadata"]["annotations"].pop(SUBNETS))
    write(sosreport / LINKS, re.sub(r"(ovn-k8s-mp0: <\S*),UP,", r"\1,", (sosreport / LINKS).read_text()))
    obfuscate(case, style)
    assert causes(case) == {"w0": "NodeSubnetMissing", "w1": "ManagementPortDown", "w2": "OVNKubeDown"}


@pytest.mark.parametrize(("is_annotated", "cause"), [(True, "unknown"), (False, "PodAnnotationMissing")])
def test_an_obfuscated_annotation_is_not_a_missing_one(must_gather, is_annotated, cause):
    networks = {"k8s.ovn.org/pod-networks": '{"default":{"ip_addresses":["10.128.0.77/23"]}}'}
    metadata = {"namespace": "slow", "name": "p", "uid": "p", "annotations": networks if is_annotated else {}}
    metadata["creationTimestamp"] = stamp(ended(must_gather) - timedelta(hours=1))
    write_list(
        must_gather / "namespaces/slow/core/pods.yaml", "Pod", [{"metadata": metadata, "spec": {"nodeName": "w0"}}]
    )
    write_list(must_gather / "namespaces/slow/core/events.yaml", "Event", [])  # so it is not a tenant's missing network
    obfuscate(must_gather, "consistent")
    assert causes(must_gather)["w0"] == cause


def test_a_tenants_missing_network_does_not_mark_the_node(must_gather):
    def event(reason, message, minutes):
        time = stamp(ended(must_gather) - timedelta(minutes=minutes))
        return {
            "metadata": {},
            "involvedObject": {"uid": "p"},
            "reason": reason,
            "message": message,
            "lastTimestamp": time,
        }

    created = stamp(ended(must_gather) - timedelta(hours=1))
    metadata = {"namespace": "blue", "name": "p", "uid": "p", "creationTimestamp": created}
    folder = must_gather / "namespaces/blue/core"
    write_list(folder / "pods.yaml", "Pod", [{"metadata": metadata, "spec": {"nodeName": "w0"}}])
    events = [
        event("FailedCreatePodSandBox", "timed out waiting for annotations", 1),
        event("ErrorReconcilingPod", "something else", 2),
        event("ErrorReconcilingPod", 'invalid primary network state for namespace "blue"', 40),
    ]
    write_list(folder / "events.yaml", "Event", events)
    assert causes(must_gather) == ALL_OK
    write_list(folder / "events.yaml", "Event", events[:2])
    assert causes(must_gather) == ALL_OK | {"w0": "PodAnnotationMissing"}


def test_a_clear_archive_beside_an_obfuscated_one_is_judged_in_full(must_gather, sosreport):
    annotate(must_gather, "w1", {SUBNETS: '{"default":["10.131.8.0/23"]}'})
    obfuscate(sosreport, "sos")
    assert causes(must_gather, sosreport) == ALL_OK | {"w1": "ManagementPortStaleInOVN"}


def test_the_watermark_shows_replacements_of_a_users_own(must_gather):
    annotate(must_gather, "w1", {SUBNETS: '{"default":["secret/23"]}'})
    assert causes(must_gather.parent)["w1"] == "NodeSubnetInvalid"
    write(must_gather.parent / "watermark.txt", "2026-02-10 08:00:00 +0000 UTC\nv0.0.4\n")
    assert set(causes(must_gather.parent).values()) == {"unknown"}


@pytest.mark.parametrize(
    "damage",
    [lambda text: gzip.compress(text)[:-20], lambda text: gzip.compress(text)[:12], lambda text: text + bytes(99)],
    ids=["cut", "cut before its first line", "with NUL bytes"],
)
def test_a_node_whose_log_was_read_in_part_is_not_ok(collected, must_gather, sosreport, damage):
    pod = must_gather / "namespaces" / OVN_NAMESPACE / "pods" / collected.pods["w2"]
    logs = {
        "w0": must_gather / "host_service_logs/masters/ovs-vswitchd_service.log",
        "w1": sosreport / "sos_commands/openvswitch/journalctl_--no-pager_--unit_ovsdb-server",
        "w2": pod / "ovn-controller/ovn-controller/logs/current.log",
    }
    for node, log in logs.items():
        whole = log.read_bytes()
        log.write_bytes(damage(whole))
        assert causes(must_gather, sosreport) == ALL_OK | {node: "unknown"}
        log.write_bytes(whole)


def test_refusals_are_one_line(must_gather, tmp_path):
    write(tmp_path / "other/notes.txt", "nothing")
    with pytest.raises(InputError, match="found no must-gather or sosreport"):
        inspected(tmp_path / "other")
    node_file(must_gather, "w1").write_text("a: " + "[" * 100_000)
    result = run(must_gather)
    assert (result.returncode, result.stdout) == (3, "")
    assert re.fullmatch(r"nodeagent: .*w1\.yaml: stopped at the limit, with YAML more than 100 .*\n", result.stderr)


def test_progress_shows_on_a_terminal_and_nothing_needs_linux(case):
    program = "import sys; sys.modules.update(pyroute2=None, asyncinotify=None); "
    program += "from nodeagent.cli.main import main; main()"
    terminal, other_end = pty.openpty()
    command = [sys.executable, "-c", program, "inspect", "-o", "json", case]
    with open(terminal, "rb", buffering=0) as screen, open(other_end, "wb", buffering=0) as errors:
        result = subprocess.run(command, stdout=subprocess.PIPE, stderr=errors)
        errors.write(b"end")  # so that there is something to read
        assert b"Reading: " in screen.read(1000)
    assert json.loads(result.stdout)["status"] == "ok"


def test_agents_reports_join_a_must_gather(case):
    write_gathered(case / "nodeagent-image", {"w0": DOWN, "w3": DOWN}, GatheredNode("w1", problem="silent"))
    assert verdicts(case) == ALL_OK | {"w0": "ManagementPortDown", "w3": "ManagementPortDown"}
    assert "Missed w1: silent." in run(case).stdout


@pytest.mark.parametrize(("age", "cause"), [(600, "PeerRouteStale"), (0, "ok")])
def test_an_audit_leaves_out_what_changed_while_it_was_collected(collected, must_gather, age, cause):
    def with_peers_unbound(content):
        bindings = read_database(io.BytesIO(content), "OVN_Southbound", {"Port_Binding": ["type"]}).tables
        remote = [uuid for uuid, row in bindings["Port_Binding"].items() if row.get("type") == "remote"]
        change = {"Port_Binding": {uuid: {"chassis": ["set", []]} for uuid in remote}, "_date": 1000 * int(then)}
        record = json.dumps(change).encode() + b"\n"
        return content + f"OVSDB JSON {len(record)} {hashlib.sha1(record).hexdigest()}\n".encode() + record

    # The lab is minutes old, so the collection is moved to later.
    collected_at = datetime.now(UTC) + timedelta(seconds=900)
    then = collected_at.timestamp() - age
    write(must_gather / "timestamp", f"{collected_at:%Y-%m-%d %H:%M:%S.%f} +0000 UTC\n")
    change_database(must_gather, collected.pods["w1"], with_peers_unbound)
    assert causes(must_gather) == ALL_OK | {"w1": cause}


def test_a_service_that_ovn_lacks_is_found_unless_addresses_are_obfuscated(must_gather):
    metadata = {"name": "web", "namespace": "shop"}
    service = {"metadata": metadata, "spec": {"clusterIPs": ["172.30.0.9"], "ports": [{"port": 80}]}}
    write_list(must_gather / "namespaces/shop/core/services.yaml", "Service", [service])
    assert causes(must_gather) == ALL_OK  # its endpoints were not gathered
    write_list(must_gather / "namespaces/shop/discovery.k8s.io/endpointslices.yaml", "EndpointSlice", [])
    found = inspected(must_gather)
    assert {verdict.reason for verdict in found.table().nodes} == {"ServiceStaleInOVN"}
    assert "-n shop get endpointslices" in found.of_node("w1")[0].findings[0].next_steps[0].command
    annotate(must_gather, "w0", {"k8s.ovn.org/node-encap-ips": '["x-ipv4-0000000001-x"]'})
    assert "ServiceStaleInOVN" not in causes(must_gather).values()
