"""These tests run only in the guest. A lab takes minutes to start there, so nearly all share one."""

import pytest

from lab.kernel.memory import killed_for_memory

THE_LAB = {"nodes": 3, "tunnels": True, "canary": True, "snat": "pod"}


@pytest.fixture
def lab(labs):
    return labs(**THE_LAB)


@pytest.fixture(autouse=True)
def within_the_pods_limits():
    before = killed_for_memory()
    yield
    assert [group for group in killed_for_memory() if group not in before] == []
