"""An agent that something else starts and restarts, seen from its node's loopback."""

from collections.abc import Callable
from http.client import HTTPConnection

from lab import web
from lab.agent import Report, reasons, unknown_checks
from lab.errors import LabError
from lab.host import Host
from lab.waiting import wait_until


def checks(report: Report) -> dict[str, str]:
    return {check["name"]: check["status"] for check in report["checks"]}


def is_healthy(report: Report) -> bool:
    return report["status"] == "ok" and not unknown_checks(report)


def names_first(reason: str) -> Callable[[Report], bool]:
    """With every check able to look."""
    return lambda report: reasons(report)[:1] == [reason] and not unknown_checks(report)


def wait_for_report(node: Host, predicate: Callable[[Report], object]) -> Report:
    """The first report that satisfies the predicate. The agent may be down meanwhile."""
    last: object = None

    def satisfying() -> Report | None:
        nonlocal last
        connection = HTTPConnection("127.0.0.1", 9068, timeout=30)
        try:
            report: Report = web.request(node, connection, "GET", "/diagnose?format=json").json()
        except OSError as error:
            last = error
            return None
        last = [*report["findings"], *(check for check in report["checks"] if check["status"] != "ok")]
        return report if predicate(report) else None

    try:
        return wait_until(satisfying, "the agent's report to change", timeout=90, interval=0.3)
    except LabError as error:
        raise LabError(f"{error} The last answer: {last}") from None
