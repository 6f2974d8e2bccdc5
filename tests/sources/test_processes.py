import json
import shutil
import time


def processes(node):
    return {
        p["name"]: p
        for p in json.loads(node.diagnose("--save", "-").stdout)["snapshot"]["facts"]["processes"]["value"]["running"]
    }


def test_finds_the_nodes_own_daemons_and_no_namesake(node):
    shutil.copy(shutil.which("sleep"), node.path("/run/lab/ovs-vswitchd"))
    began = time.time()
    with node.popen("unshare", "--net", "/run/lab/ovs-vswitchd", "300") as in_a_pod:
        node.restart_vswitchd()  # so that the namesake comes first in the table
        found = processes(node)
        in_a_pod.kill()
    node.wait_until_healthy()
    pid_files = {
        "ovs-vswitchd": "/run/openvswitch/ovs-vswitchd.pid",
        "ovsdb-server": "/run/openvswitch/ovsdb-server.pid",
    }
    assert {name: found[name]["pid"] for name in pid_files} == {
        name: int(node.path(path).read_text()) for name, path in pid_files.items()
    }
    assert began - 1 < found["ovs-vswitchd"]["started_at"] < time.time()
    assert found["ovs-vswitchd"]["resident_bytes"] > 1 << 20
    assert "ovn-controller" in found
