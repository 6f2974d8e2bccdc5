"""node-problem-detector's plugin protocol: one short line, and an exit status."""

from nodeagent.diagnosis.report import own_findings
from nodeagent.model.report import Report

OK, PROBLEM, UNKNOWN = 0, 1, 2
MAX_BYTES = 80  # where it cuts a plugin's message by default


def render_npd(report: Report) -> tuple[str, int]:
    """Goes by `node_status`, so that a stalled control plane does not mark every node bad."""
    if report.node_status == "ok":
        return "The node's network is healthy", OK
    if report.node_status == "unknown" and report.status == "critical":
        return _clipped(f"Cannot tell whether this node is at fault: {report.findings[0].reason}"), UNKNOWN
    if report.node_status == "unknown":
        blind = ", ".join(check.name for check in report.checks if check.status == "unknown")
        return _clipped(f"Could not check {blind}"), UNKNOWN
    cause = own_findings(report.findings)[0]
    return _clipped(f"{cause.reason}: {cause.summary}"), PROBLEM


def _clipped(line: str) -> str:
    return line.encode()[:MAX_BYTES].decode(errors="ignore")
