"""`make generate`: writes the files that are derived from the alert rules and the runbooks."""

import re
import textwrap
from pathlib import Path

from nodeagent.model.reasons import Reason
from nodeagent.render.runbook import render_runbook

HERE = Path(__file__).parent

_RULE_HEAD = """\
# Generated from monitoring/alerts.yaml by `make generate`. Do not edit.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: nodeagent
  labels:
    app.kubernetes.io/name: nodeagent
spec:
"""
_RUNBOOKS_HEAD = """\
<!-- Generated from monitoring/alert-runbooks.md and nodeagent/runbooks/ by `make generate`. Do not edit. -->
# Runbooks

One for each [alert](#alerts), then one for each [reason](#reasons). `nodeagent explain REASON` prints the same text.
"""


def generated_files() -> dict[Path, str]:
    return {
        HERE.parent / "daemonset/components/prometheus-operator/rules.yaml": _prometheus_rule(),
        HERE.parent / "docs/runbooks.md": _runbooks(),
    }


def _prometheus_rule() -> str:
    rules = (HERE / "alerts.yaml").read_text()
    return _RULE_HEAD + textwrap.indent(rules[rules.index("groups:") :], "  ")


def _runbooks() -> str:
    alerts = _demoted((HERE / "alert-runbooks.md").read_text(), 1)
    index = " · ".join(f"[{reason}](#{reason.lower()})" for reason in sorted(Reason))
    reasons = [_demoted(render_runbook(reason), 2) for reason in Reason]
    return "\n".join([_RUNBOOKS_HEAD, "## Alerts\n", alerts, "## Reasons\n", f"{index}\n", *reasons])


def _demoted(markdown: str, levels: int) -> str:
    return re.sub(r"^#", "#" * (levels + 1), markdown, flags=re.MULTILINE)


if __name__ == "__main__":
    for path, text in generated_files().items():
        path.write_text(text)
