"""The other gateway mode, which needs a lab of its own."""

import json

from lab.agent import reasons, unknown_checks


def test_a_local_gateway_is_ok(labs):
    lab = labs(gateway_mode="local", canary=True, families="dual")
    result = lab.node.diagnose("-o", "json", "--kubeconfig", lab.agent_kubeconfig)
    report = json.loads(result.stdout)
    assert (result.returncode, report["status"], reasons(report), unknown_checks(report)) == (0, "ok", [], [])
