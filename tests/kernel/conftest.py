"""These tests run only in the guest. A lab takes minutes to start there, so nearly all share one."""

from contextlib import ExitStack

import pytest

from lab.kernel.memory import killed_for_memory

THE_LAB = {"nodes": 3, "tunnels": True, "canary": True, "snat": "pod"}


@pytest.fixture
def lab(labs):
    return labs(**THE_LAB)


@pytest.fixture(scope="module")
def agent_of():
    """An agent is slow to start here, so the tests of one file can share that of the lab's first node."""
    agents = {}
    with ExitStack() as stack:

        def get(lab):
            if lab not in agents:
                arguments = ("--interval", "2s", "--log-window", "15s", "--kubeconfig", lab.agent_kubeconfig)
                agents[lab] = stack.enter_context(lab.node.agent(*arguments))
            return agents[lab]

        yield get


@pytest.fixture(autouse=True)
def within_the_pods_limits():
    before = killed_for_memory()
    yield
    assert [group for group in killed_for_memory() if group not in before] == []


def pytest_collection_modifyitems(items):
    """Another kind of lab takes the shared one's place, so it comes last."""
    items.sort(key=lambda item: "labs" in item.fixturenames and "lab" not in item.fixturenames)
