"""Sorts the tests into quick and slow, and into the batches that workers take side by side."""

import itertools
from collections import defaultdict

import pytest

from lab.cluster import Lab

# Small enough for the workers to end together, and large enough to repay the start of a lab.
TESTS_PER_BATCH = 6


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        if is_slow(item):
            item.add_marker("slow")
    yield  # to -m and -k
    if hasattr(config, "workerinput"):
        ordered = sorted(batches(items), key=expected_length, reverse=True)
        for number, batch in enumerate(ordered):
            for item in batch:
                item.add_marker(pytest.mark.xdist_group(str(number)))
        items[:] = itertools.chain.from_iterable(ordered)


def is_slow(item):
    if item.get_closest_marker("alone") or item.path.parent.name == "deploy":
        return True
    return uses_a_lab(item) and not item.get_closest_marker("quick")


def fixtures(item):
    return [definitions[-1] for definitions in item._fixtureinfo.name2fixturedefs.values()]


def uses_a_lab(item):
    """Whether the test, or a fixture of it, comes from a module that imports `Lab`."""
    functions = [item.function, *(fixture.func for fixture in fixtures(item))]
    return any(function.__globals__.get("Lab") is Lab for function in functions)


def shared_setup(item):
    """The folder or file whose tests share a fixture with this one, which a second worker would have to set up anew."""
    scopes = {fixture.scope for fixture in fixtures(item) if fixture.func.__module__.startswith("tests.")}
    if "package" in scopes or ("session" in scopes and "labs" not in item.fixturenames):
        return item.path.parent
    return item.path if scopes & {"module", "class"} else None


def batches(items):
    together, apart = defaultdict(list), defaultdict(list)
    for item in items:
        if home := shared_setup(item):
            together[home].append(item)
        else:
            apart[item.path].append(item)
    yield from together.values()
    for tests in apart.values():
        yield from (tests[start : start + TESTS_PER_BATCH] for start in range(0, len(tests), TESTS_PER_BATCH))


def expected_length(batch):
    """A rank, so that no long batch starts last. A test that asks for more time says that it is long."""
    extra_time = sum(mark.args[0] for item in batch if (mark := item.get_closest_marker("timeout")) and mark.args)
    return extra_time, shared_setup(batch[0]) is not None, any(map(uses_a_lab, batch))
