"""Describes what a cluster's agents export over time, and has promtool say what the rules make of it."""

import subprocess
from collections import defaultdict
from dataclasses import dataclass, field

import yaml

from lab import programs
from monitoring.generate import HERE
from nodeagent.model.report import SEVERITY_RANK
from nodeagent.runbooks import RUNBOOKS

MINUTES = 60
LONG = 70  # minutes, for what takes an hour to fire
STEP = 0.5  # minutes between scrapes
ALWAYS = (0, LONG + 1)
EPOCH = 1_800_000_000  # the nodes' clocks are far from Prometheus's, which starts at 0
BACKENDS = ("192.0.2.2:6443", "192.0.2.3:6443", "192.0.2.4:6443")


def during(span, minute):
    return span is not None and span[0] <= minute < span[1]


@dataclass
class Fault:
    reason: str
    span: tuple = (10, MINUTES + 1)
    severity: str = "critical"
    is_cause: bool = True
    lines: tuple = ()  # when it was logged, if its evidence is log lines or an event
    backend: str = ""
    scope: str = ""  # where it is not the runbook's
    silences_api: bool = False  # no probe of the API passes
    unseen: tuple | None = None  # its check cannot look


def logged(reason, *lines, **keywords):
    """A finding that expires ten minutes after its last line."""
    return Fault(reason, (lines[0], lines[-1] + 10), lines=lines, **{"severity": "warning", **keywords})


@dataclass
class Node:
    faults: list = field(default_factory=list)
    silent: tuple | None = None
    blind: tuple | None = None
    stuck_from: float = LONG + 1
    booted: float = -1000
    has_target: tuple | None = ALWAYS
    in_kube_state_metrics: bool = False
    cordoned: bool = False
    not_tried: tuple | None = None

    def samples(self, minute):
        if self.in_kube_state_metrics:
            yield "kube_node_info", 'os_image="Linux"', 1
        if self.cordoned:
            yield "kube_node_spec_unschedulable", "", 1
        if not during(self.has_target, minute):
            return
        yield "up", "", int(not during(self.silent, minute))
        if during(self.silent, minute):
            return
        standing = {fault.reason: fault for fault in self.faults if during(fault.span, minute)}
        yield "nodeagent_last_run_timestamp_seconds", "", seconds(min(minute, self.stuck_from))
        yield "nodeagent_node_boot_time_seconds", "", seconds(self.booted if minute >= self.booted else -1000)
        yield "nodeagent_status", 'status="unknown"', int(during(self.blind, minute))
        if during(self.not_tried, minute):
            yield "nodeagent_not_tried", 'traffic="new pods"', 1
        for fault in self.faults:
            if during(fault.unseen, minute):
                yield "nodeagent_finding_unseen", f'reason="{fault.reason}"', 1
        down = {fault.backend for fault in standing.values()}
        if any(fault.silences_api for fault in standing.values()):
            down = BACKENDS
        yield "nodeagent_probe_success", 'probe="pod_outside",target="any"', int("OutsideUnreachable" not in standing)
        for backend in BACKENDS:
            yield "nodeagent_probe_success", f'probe="api_server",target="{backend}"', int(backend not in down)
        for reason in {fault.reason for fault in self.faults}:
            scope = (reason in standing and standing[reason].scope) or RUNBOOKS[reason].scope
            yield "nodeagent_finding", f'reason="{reason}",scope="{scope}"', int(reason in standing)
        for reason, fault in standing.items():
            last_seen = max((line for line in fault.lines if line <= minute), default=minute)
            yield "nodeagent_finding_severity", f'reason="{reason}"', SEVERITY_RANK[fault.severity]
            yield "nodeagent_finding_is_cause", f'reason="{reason}"', int(fault.is_cause)
            yield "nodeagent_finding_since_timestamp_seconds", f'reason="{reason}"', seconds(fault.span[0])
            yield "nodeagent_finding_last_seen_timestamp_seconds", f'reason="{reason}"', seconds(last_seen)


def seconds(minute):
    return int(EPOCH + minute * 60)


def input_series(nodes, minutes):
    steps = range(int(minutes / STEP) + 1)
    series = defaultdict(dict)
    for index, node in enumerate(nodes):
        for step in steps:
            for name, labels, value in node.samples(step * STEP):
                series[f'{name}{{job="nodeagent",node="w{index}",{labels}}}'][step] = value
    return [
        {
            "series": name,
            "values": " ".join(str(values.get(step, "stale" if step - 1 in values else "_")) for step in steps),
        }
        for name, values in series.items()
    ]


def check_alerts(folder, nodes, *, ever=None, at=None, texts=(), minutes=MINUTES):
    """`ever`: every alert that fires at any time. `at`: those firing at given minutes. Each is a dict of labels."""
    queries = [(minute, 'ALERTS{alertstate="firing"}', alerts) for minute, alerts in (at or {}).items()]
    if ever is not None:
        queries.append((minutes, 'max_over_time(ALERTS{alertstate="firing"}[2h])', ever))
    expressions = [
        {
            "expr": f"group without (alertstate, scope) ({query})",
            "eval_time": f"{minute * 60:.0f}s",
            "exp_samples": [
                {"labels": "{" + ",".join(f'{key}="{value}"' for key, value in alert.items()) + "}", "value": 1}
                for alert in alerts
            ],
        }
        for minute, query, alerts in queries
    ]
    test = {
        "interval": "30s",
        "input_series": input_series(nodes, minutes),
        "promql_expr_test": expressions,
        "alert_rule_test": list(texts),
    }
    file = folder / "test.yaml"
    rules = str(HERE / "alerts.yaml")
    file.write_text(yaml.safe_dump({"rule_files": [rules], "evaluation_interval": "30s", "tests": [test]}))
    promtool("test", "rules", file)


def promtool(*arguments, stdin=""):
    result = subprocess.run([programs.find("promtool"), *arguments], input=stdin, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout
