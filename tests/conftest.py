"""Keeps the suite off the machine's network, and shares labs between tests."""

import os
import ssl
from contextlib import ExitStack

import pytest

from lab.cluster import Lab
from lab.control_plane.pki import Authority
from lab.isolate import outside_links
from lab.kernel import IN_GUEST
from lab.options import Options

# For each worker. An idle lab costs CPU too.
MAX_RUNNING_LABS = 1 if IN_GUEST else 2

collect_ignore = [] if IN_GUEST else ["kernel"]


def pytest_configure(config):
    if links := outside_links():
        raise pytest.UsageError(
            f"These tests must not reach a real network, and {links[0]} may lead to one. "
            "Run `make test`, or `python -m lab.isolate python -m pytest`."
        )


def fail_if_skipped_in_ci(report):
    if report.skipped and not hasattr(report, "wasxfail") and os.environ.get("CI") == "true":
        report.outcome = "failed"
        report.longrepr = f"In CI a skip is a failure. {report.longrepr[-1]}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return fail_if_skipped_in_ci((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return fail_if_skipped_in_ci((yield))


@pytest.fixture(scope="session")
def running_labs():
    """Labs by their options, the least recently used first, each with the stack that ends it."""
    running = {}
    yield running
    for _, stack in running.values():
        stack.close()


@pytest.fixture
def labs(running_labs, request):
    """`labs(layout="old")` gives a healthy lab with no history. It is shared: heal what you break."""
    used = set()
    failures_before = request.session.testsfailed

    def get(**keywords):
        options = Options(**keywords)
        if options not in running_labs:
            oldest = next(iter(running_labs), None)
            if len(running_labs) >= MAX_RUNNING_LABS and oldest not in used:
                running_labs.pop(oldest)[1].close()
            stack = ExitStack()
            running_labs[options] = stack.enter_context(Lab(**keywords)), stack
        lab, _ = running_labs[options] = running_labs.pop(options)
        if options not in used:
            used.add(options)
            for node in lab.nodes:
                node.forget()
        return lab

    yield get
    # A failed test may have left its lab broken, which must not fail the next.
    if request.session.testsfailed > failures_before:
        for options in used & running_labs.keys():
            running_labs.pop(options)[1].close()


@pytest.fixture
def lab(labs):
    return labs()


@pytest.fixture
def node(lab):
    return lab.node


@pytest.fixture(scope="session")
def server_tls(tmp_path_factory):
    pair = Authority(tmp_path_factory.mktemp("pki")).root
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pair.certificate, pair.key)
    return context
