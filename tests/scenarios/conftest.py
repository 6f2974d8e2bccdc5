import pytest


@pytest.fixture
def watched():
    """`with watched(lab) as agent:` runs the daemon with the DaemonSet's rights, and a short memory for log lines."""
    return lambda lab: lab.node.agent("--interval", "1s", "--log-window", "15s", "--kubeconfig", lab.agent_kubeconfig)
