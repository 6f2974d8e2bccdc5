"""Keeps the suite off the machine's network, and shares labs between tests."""

import os

import pytest

from lab.isolate import outside_links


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
