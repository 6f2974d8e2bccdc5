"""Each of the lab's faults on the kernel's datapath. Only `make test-kernel ARGS=--all-faults` collects this file."""

from contextlib import ExitStack

import pytest

from lab.agent import reasons
from lab.cluster import Lab
from lab.faults import FAULTS, inject
from lab.options import Options
from tests.kernel.conftest import THE_LAB
from tests.scenarios.reading import causes

KINDS = [THE_LAB, {"gateway_mode": "local", "canary": True}, {"api_servers": 2, "control_plane_node": True}]
# Some log messages count only once they have gone on for a minute.
LONGEST_WAIT = 150


def kind_for(name):
    fault = FAULTS[name]
    return next((kind for kind in KINDS if fault.fits(Options(**kind))), dict(fault.needs))


class Stage:
    """One lab and its agent. Unlike `labs`, it keeps a lab after a wrong verdict, as long as the fault was healed."""

    def __init__(self):
        self.kind, self._lab_stack, self._agent_stack, self._agent = None, ExitStack(), ExitStack(), None

    def set(self, kind):
        if kind != self.kind:
            self.close()
            self._lab, self.kind = self._lab_stack.enter_context(Lab(**kind)), kind
        node = self._lab.node
        if self._agent is None:
            node.forget()
            arguments = ("--interval", "2s", "--log-window", "15s", "--kubeconfig", self._lab.agent_kubeconfig)
            self._agent = self._agent_stack.enter_context(node.agent(*arguments))
        return node, self._agent

    def end_agent(self):
        self._agent = None
        self._agent_stack.close()

    def close(self):
        self.kind = None
        with self._lab_stack:
            self.end_agent()


@pytest.fixture(scope="module")
def stage():
    stage = Stage()
    yield stage
    stage.close()


def wait_for_verdict(agent, fault):
    """A fault with a test of its own may have other causes beside its reason, or be only a note."""
    if fault.reason is None:
        assert [causes(agent.wait_for_next_look()) for _ in range(3)] == [()] * 3
    elif fault.has_own_test:
        agent.wait_for(lambda report: fault.reason in reasons(report), LONGEST_WAIT)
    else:
        agent.wait_for(lambda report: causes(report) == (fault.reason,), LONGEST_WAIT)


@pytest.mark.parametrize("name", sorted(FAULTS, key=lambda name: (kind_for(name) != THE_LAB, str(kind_for(name)))))
def test_is_named_and_clears(stage, name):
    wrong = None
    try:
        node, agent = stage.set(kind_for(name))
        agent.wait_for(lambda report: report["status"] == "ok", LONGEST_WAIT)
        with inject(node, name):
            try:
                wait_for_verdict(agent, FAULTS[name])
            except Exception as error:
                wrong = error
    except Exception:
        stage.close()
        raise
    try:
        if wrong:
            raise wrong
        node.forget()
        agent.wait_for(lambda report: report["status"] == "ok", LONGEST_WAIT)
    except Exception:
        stage.end_agent()
        raise
