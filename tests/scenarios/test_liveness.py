"""OVN's real daemons, while they run and do not do their work."""

import json
from contextlib import ExitStack

from lab.faults import ovnkube
from tests.scenarios.reading import causes, finding

SMALL_DISK = "/run/lab/small-disk"


def diagnosis(node):
    return json.loads(node.diagnose("-o", "json").stdout)


def test_a_single_run_calls_no_frozen_daemon_healthy(node):
    for daemon in (node.ovn.northd, node.ovn.northbound):
        with ExitStack() as undo:
            daemon.freeze()
            undo.callback(daemon.thaw)
            assert node.diagnose("-o", "npd").returncode == 2


def test_a_full_disk_under_a_database_is_named_until_it_writes_again(node):
    server, log = node.ovn.northbound, "/var/log/ovn/ovsdb-server-nb.log"
    program, file, *options = server.command
    with ExitStack() as undo:
        node.run("mkdir", "-p", SMALL_DISK, "/var/log/ovn")
        node.run("mount", "-n", "-t", "tmpfs", "-o", "size=4m", "none", SMALL_DISK)
        undo.callback(node.run, "umount", "-n", SMALL_DISK)
        undo.callback(node.run, "rm", log)
        undo.callback(server.start)
        undo.callback(setattr, server, "command", server.command)
        undo.callback(server.stop)
        server.stop()
        node.run("cp", file, SMALL_DISK)
        server.command = [program, f"{SMALL_DISK}/ovnnb_db.db", *options, f"--log-file={log}"]
        server.start()
        node.run("cp", "/dev/zero", f"{SMALL_DISK}/filler", check=False)
        node.run("ovn-nbctl", "set", "NB_Global", ".", f"external_ids:large={'x' * 9000}", check=False)
        report = diagnosis(node)
        assert causes(report) == ("OVNDatabaseDown",)
        assert "ovnnb_db.db: No space left on device" in report["findings"][0]["summary"]
        node.run("rm", f"{SMALL_DISK}/filler")
        ovnkube.write_heartbeat(node, undo, age=-1)  # it counts whole seconds
        assert causes(diagnosis(node)) == ()


def test_a_port_that_ovn_controller_refuses_is_reported_with_its_reason(node):
    refusals = {"requested-chassis=w9": "is meant for chassis w9", "iface-id-ver=other": "UID other in OVN"}
    for option, why in refusals.items():
        with ExitStack() as undo:
            pods = node.pods.add_stuck(annotated=True)
            undo.callback(node.pods.remove, pods)
            port = pods[0].logical_port
            node.ovn.nbctl(["lsp-add", node.name, port], ["lsp-set-options", port, option])
            node.pods.wire(pods, known_to_ovn=False)
            node.ovn.wait_for_flows()
            assert why in finding(diagnosis(node), "PodPortNotBound")["summary"]
