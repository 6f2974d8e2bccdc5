"""Real OVS, OVN and journald write the logs, and the real commands read them."""

import json
import os
import re
from contextlib import closing

import psutil
import pytest

from lab import programs
from lab.agent import Agent, reasons
from lab.faults import inject
from lab.host import Host
from lab.node.ovs import VSWITCHD_LOG
from lab.waiting import wait_until

JOURNALD = "/lib/systemd/systemd-journald"


def loop_in(report):
    return next((finding for finding in report["findings"] if finding["reason"] == "OVSTranslationLoop"), None)


def saved(host, *paths, stdin=""):
    return json.loads(host.run("nodeagent", "logs", "-o", "json", *paths, stdin=stdin, check=False).stdout)


def test_a_loop_is_followed_through_rotation_until_ovs_restarts(node):
    node.restart_vswitchd()  # for a full allowance of warnings
    node.wait_until_healthy()
    log = node.path(VSWITCHD_LOG)
    with node.agent() as agent:
        agent.wait_until_informed()
        log.rename(f"{log}.1")
        log.touch()
        node.run("ovs-appctl", "vlog/reopen")
        node.run("gzip", f"{VSWITCHD_LOG}.1")
        with inject(node, "flow-loop"):
            finding = loop_in(agent.wait_for(lambda report: reasons(report)[:1] == ["OVSTranslationLoop"]))
            vip = str(node.plan.families[0].vip)
            assert finding["evidence"].items() >= {("bridge", "br-int"), ("protocol", "tcp"), ("destination", vip)}
            trace = next(step["command"] for step in finding["next_steps"] if "ofproto/trace" in step["command"])
            assert "over max translation depth" in node.run("sh", "-c", trace).stdout
            assert loop_in(json.loads(node.diagnose("-o", "json").stdout))["severity"] == "critical"
        written = len(re.findall(r"\|WARN\|over max translation depth", log.read_text()))
        agent.wait_for(lambda report: loop_in(report)["evidence"]["count"] == written)
        assert loop_in(saved(node, "/var/log/openvswitch"))["evidence"]["count"] == written
        os.remove(f"{log}.1.gz")
        node.restart_vswitchd()
        agent.wait_for(lambda report: not loop_in(report))
        assert not loop_in(json.loads(node.diagnose("-o", "json").stdout))
    node.wait_until_healthy()


def test_a_node_whose_pods_come_and_go_logs_no_finding(node):
    node.pods.remove(node.pods.add(5))
    report = saved(node, "/var/log/openvswitch", "/var/log/pods")
    assert (report["status"], report["findings"]) == ("ok", [])


def test_a_loop_of_other_traffic_is_not_blamed_for_a_dead_vip(node):
    with inject(node, "flow-loop-sparing-vip"), inject(node, "vip-blackholed"):
        findings = {each["reason"]: each for each in json.loads(node.diagnose("-o", "json").stdout)["findings"]}
    assert findings["OVSTranslationLoop"]["severity"] == "warning"
    assert findings["ServiceVIPUnreachable"]["explained_by"] != "OVSTranslationLoop"


def test_root_without_capabilities_is_told_what_it_lacks(node):
    folder = node.path(VSWITCHD_LOG).parent
    mode = folder.stat().st_mode
    folder.chmod(0)
    try:
        done = node.run("setpriv", "--bounding-set=-all", "nodeagent", "diagnose", "-o", "json", check=False)
    finally:
        folder.chmod(mode)
    check = next(check for check in json.loads(done.stdout)["checks"] if check["name"] == "ovs_log")
    assert check["status"] == "unknown"
    assert re.fullmatch(f"cannot read {VSWITCHD_LOG}: Permission denied; .*DAC_OVERRIDE.*", check["detail"])


@pytest.fixture
def journal_host():
    """OVS with a loop in its one bridge, logging only to a journal of its own."""
    if not os.path.exists(JOURNALD):
        pytest.skip("needs systemd's journald")
    with closing(Host("journal")) as host:
        host.write("/etc/machine-id", "0123456789abcdef0123456789abcdef\n")
        host.write("/run/systemd/journald.conf.d/lab.conf", "[Journal]\nStorage=volatile\nReadKMsg=no\nAudit=\n")
        host.run("mkdir", "-p", "/run/log/journal", "/run/openvswitch")
        # journald will not start without it.
        host.run("unshare", "--cgroup", "mount", "-n", "-t", "cgroup2", "-o", "ro", "cgroup2", "/sys/fs/cgroup")
        host.popen(JOURNALD, env={"SYSTEMD_LOG_TARGET": "null"})
        wait_until(host.path("/run/systemd/journal/dev-log").exists, "journald")
        schema = programs.folder("ovn") / "root/usr/share/openvswitch/vswitch.ovsschema"
        host.run("ovsdb-tool", "create", "/run/conf.db", schema)
        options = ("--pidfile", "-vconsole:off", "-vsyslog:err", "--syslog-method=unix:/run/systemd/journal/dev-log")
        host.popen("ovsdb-server", "/run/conf.db", "--remote=punix:/run/openvswitch/db.sock", *options)
        wait_until(host.path("/run/openvswitch/db.sock").exists, "ovsdb-server")
        host.popen("ovs-vswitchd", *options)
        host.run("ovs-vsctl", "add-br", "br0", "--", "set", "Bridge", "br0", "datapath_type=netdev")
        host.run("ovs-ofctl", "add-flow", "br0", "udp,nw_dst=192.0.2.9,actions=resubmit(,0)")
        host.ip(
            "address add 192.0.2.1/24 dev br0", "link set br0 up", "neigh add 192.0.2.9 lladdr 02:0:0:0:0:9 dev br0"
        )
        yield host


def test_the_journal_is_read_where_there_is_no_file(journal_host):
    host, as_a_node = journal_host, ("--node-name", "journal")

    def ovs_log():
        report = json.loads(host.run("nodeagent", "diagnose", *as_a_node, "-o", "json", check=False).stdout)
        return next(check for check in report["checks"] if check["name"] == "ovs_log")

    def journal(*options):
        return host.run("journalctl", "--all", *options).stdout

    def loop(times):
        host.run("ovs-appctl", "revalidator/purge")  # a cached flow would drop the packet in silence
        host.run("bash", "-c", f"echo > /dev/udp/192.0.2.9/{times}")
        wait_until(lambda: journal().count("|WARN|over max translation depth") == times, "the warning")

    assert ovs_log()["status"] == "unknown", "a journal that gets only errors would not show a loop"
    host.run("ovs-appctl", "vlog/set", "syslog:info")
    loop(1)
    assert "(udp, 192.0.2.1 to 192.0.2.9:1)" in ovs_log()["detail"]
    with Agent(host, as_a_node, None, 9068) as agent:
        agent.wait_for(loop_in)
        loop(2)
        agent.wait_for(lambda report: loop_in(report)["evidence"]["count"] == 2)
        children = psutil.Process(agent.pid).children()
        assert [child.name() for child in children] == ["journalctl"]
    wait_until(lambda: not children[0].is_running(), "journalctl to end with the agent")

    forms = "short short-full short-iso short-iso-precise short-precise short-monotonic short-unix verbose export"
    for form in f"{forms} json json-pretty json-sse json-seq cat with-unit".split():
        (host.path("/run/saved")).write_text(journal(f"--output={form}"))
        evidence = loop_in(saved(host, "/run/saved"))["evidence"]
        assert (evidence["count"], evidence["destination_port"]) == (2, "2"), form
