"""`make generate`: writes the files that are derived from the rules, the dashboard, the code and its version."""

import json
import re
import textwrap
from pathlib import Path

from monitoring.console import console_config_map
from monitoring.tables import checks_table, wakes_table
from nodeagent import __version__
from nodeagent.model.reasons import Reason
from nodeagent.render.alerts import alerts_markdown
from nodeagent.render.runbook import render_runbook

HERE = Path(__file__).parent
_NAME_THE_IMAGE = ("README.md", "docs/install.md", "daemonset/base/kustomization.yaml", "systemd/nodeagent.container")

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
<!-- Generated from nodeagent/runbooks/ by `make generate`. Do not edit. -->
# Runbooks

One for each [alert](#alerts), then one for each [reason](#reasons). `nodeagent explain NAME` prints the same text.

A command "on the node" needs a root shell there: ssh, or `oc debug node/NODE` and then `chroot /host`. One "on the
cluster" needs a workstation with a kubeconfig. `toolbox` pulls its image when it is first used. None of the commands
has been run on a real OpenShift node.
"""


def generated_files() -> dict[Path, str]:
    return {
        **{path: _with_this_version(path.read_text()) for name in _NAME_THE_IMAGE for path in [HERE.parent / name]},
        HERE.parent / "daemonset/components/prometheus-operator/rules.yaml": _prometheus_rule(),
        HERE / "openshift-dashboard.yaml": console_config_map(json.loads((HERE / "dashboard.json").read_text())),
        HERE.parent / "docs/runbooks.md": _runbooks(),
        **_with_table("docs/contributing/checks.md", "checks", checks_table()),
        **_with_table("docs/contributing/architecture.md", "wakes", wakes_table()),
    }


def _with_this_version(text: str) -> str:
    return re.sub(r"(example\.com/nodeagent:|newTag: )[\w.]*\w", rf"\g<1>{__version__}", text)


def _with_table(page: str, name: str, table: str) -> dict[Path, str]:
    """The page as it is, but for the table that follows the marker of this name."""
    path, marker = HERE.parent / page, f"<!-- The table of {name} is written by `make generate`. -->\n"
    before, after = path.read_text().split(marker)
    return {path: before + marker + table + re.sub(r"\A(\|.*\n)*", "", after)}


def _prometheus_rule() -> str:
    rules = (HERE / "alerts.yaml").read_text()
    return _RULE_HEAD + textwrap.indent(rules[rules.index("groups:") :], "  ")


def _runbooks() -> str:
    alerts = _demoted(alerts_markdown(), 1)
    index = " · ".join(f"[{reason}](#{reason.lower()})" for reason in sorted(Reason))
    reasons = [_demoted(render_runbook(reason), 2) for reason in Reason]
    return "\n".join([_RUNBOOKS_HEAD, "## Alerts\n", alerts, "## Reasons\n", f"{index}\n", *reasons])


def _demoted(markdown: str, levels: int) -> str:
    return re.sub(r"^#", "#" * (levels + 1), markdown, flags=re.MULTILINE)


if __name__ == "__main__":
    for path, text in generated_files().items():
        path.write_text(text)
