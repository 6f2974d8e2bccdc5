"""dashboard.json, as OpenShift's console reads it.

The console has its own reader of Grafana's old format: components/dashboards/legacy in openshift/monitoring-plugin,
and before that in openshift/console. It draws `singlestat`, `table` and `graph`, and silently leaves out today's types.
It shows no descriptions, and no names for values in a table or a graph.
"""

import itertools
import json
import re
import textwrap
from typing import Any

Json = dict[str, Any]

_TYPES = {"stat": "singlestat", "table": "table", "timeseries": "graph", "state-timeline": "graph"}
_HEAD = """\
# Generated from monitoring/dashboard.json by `make generate`. Do not edit.
apiVersion: v1
kind: ConfigMap
metadata:
  name: nodeagent-dashboard
  namespace: openshift-config-managed # the console looks nowhere else
  labels:
    app.kubernetes.io/name: nodeagent
    console.openshift.io/dashboard: "true"
data:
  nodeagent.json: |
"""


def console_config_map(grafana: Json) -> str:
    rows = itertools.groupby(grafana["panels"], lambda panel: panel["gridPos"]["y"])
    variables = [variable for variable in grafana["templating"]["list"] if variable["type"] == "query"]
    dashboard = {
        "title": grafana["title"],
        # A variable is hidden unless `hide` is there, and is 0.
        "templating": {"list": [_only(one, "name", "type", "query", "includeAll") | {"hide": 0} for one in variables]},
        "rows": [{"panels": [_panel(panel) for panel in panels]} for _, panels in rows],
    }
    return _HEAD + textwrap.indent(json.dumps(dashboard, indent=1), "    ") + "\n"


def _only(source: Json, *keys: str) -> Json:
    return {key: source[key] for key in keys if key in source}


def _panel(grafana: Json) -> Json:
    look = grafana["fieldConfig"]["defaults"]
    values = ", ".join(
        f"{value} {name['text']}" for mapping in look.get("mappings", ()) for value, name in mapping["options"].items()
    )
    panel = {
        "id": grafana["id"],
        "type": _TYPES[grafana["type"]],
        "title": grafana["title"] + (f" ({values})" if values else ""),
        "span": max(3, grafana["gridPos"]["w"] // 2),
        "targets": [_only(target, "refId", "expr", "legendFormat") for target in grafana["targets"]],
    }
    if panel["type"] == "table":
        return panel | _table(grafana)
    if panel["type"] == "graph":
        is_stacked = "stacking" in look.get("custom", {})
        return panel | {"stack": is_stacked, "legend": {"show": True}, "yaxes": [{"format": look.get("unit", "short")}]}
    return panel


def _table(grafana: Json) -> Json:
    (target,), (organized,) = grafana["targets"], grafana["transformations"]
    labels = re.findall(r"by \((.*?)\)", target["expr"])[0].split(", ")
    styles = [{"pattern": label, "alias": label, "type": "string"} for label in labels]
    if name := organized["options"]["renameByName"].get("Value"):
        styles.append({"pattern": f"Value #{target['refId']}", "alias": name, "type": "number", "decimals": 0})
    # Older consoles keep one row for each value of the first label, in the alphabet's order.
    quoted = ", ".join(map(json.dumps, labels))
    expression = f'label_join({target["expr"]}, "_row", " ", {quoted})'
    return {"targets": [{"refId": target["refId"], "expr": expression}], "styles": styles}
