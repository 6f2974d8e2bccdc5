"""Healthy nodes raise no alarm on the kernel's datapath."""

import subprocess
import sys
from pathlib import Path

from lab.agent import reasons
from lab.kernel.memory import confine, shipped_limit


def test_a_shared_gateway_is_ok(lab):
    assert "system@ovs-system" in lab.node.run("ovs-appctl", "dpctl/show").stdout
    with lab.node.agent("--kubeconfig", lab.agent_kubeconfig) as agent:
        report = agent.wait_until_informed()
        assert "daemonset" in Path(f"/proc/{agent.pid}/cgroup").read_text()
    assert (reasons(report), report["not_tried"]) == ([], [])
    assert "canary" in Path(f"/proc/{lab.node.residents.canary_process.pid}/cgroup").read_text()


def test_the_canarys_limit_is_enforced():
    greedy = f"input(); bytearray(b'x') * {shipped_limit('canary')}"
    with subprocess.Popen([sys.executable, "-c", greedy], stdin=subprocess.PIPE) as process:
        confine(process.pid, "canary")
        process.communicate(b"\n")
    assert process.returncode == -9
    Path(f"/sys/fs/cgroup/canary-{process.pid}").rmdir()
