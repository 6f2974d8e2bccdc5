"""Every printed command runs where it says. If a program is there and this fails, add it to machines.py."""

import re
from pathlib import Path

import pytest
import yaml

from nodeagent.diagnosis.commands import command_values
from nodeagent.model.reasons import Reason
from nodeagent.render.runbook import render_runbook
from nodeagent.runbooks import RUNBOOKS
from nodeagent.runbooks.runbook import Step, on_cluster
from nodeagent.runbooks.steps import fill_command, next_steps
from tests.made_up import made, unreadable
from tests.runbooks.machines import KNOWN, faults, unknown_verbs

ROOT = Path(__file__).parents[2]
PLATFORMS = ("openshift", "upstream")


def quoted_commands(text):
    return [quoted for quoted in re.findall(r"`([^`]+ [^`]+)`", text) if quoted.split()[0] in KNOWN]


@pytest.mark.parametrize("platform", PLATFORMS)
def test_every_step_runs_where_it_says(platform):
    found = {
        f"{reason}: {fault}"
        for reason, runbook in RUNBOOKS.items()
        for values in ({}, {"old_router": "10.40.2.1"}, {"subnet_in_doubt": "yes"}, {"has_lost_api": "yes"})
        for step in next_steps(runbook, platform, values)
        for command in (step.command or "", *quoted_commands(step.text))
        for fault in faults(command, platform, step.where)
    }
    assert sorted(found) == []


def test_oc_and_kubectl_have_every_verb_that_a_page_an_alert_or_a_message_gives_them():
    folders = ("docs", "monitoring", "nodeagent", "daemonset", "systemd")
    files = [ROOT / "README.md", *(path for folder in folders for path in (ROOT / folder).rglob("*"))]
    found = [
        f"{path.name}: {fault}"
        for path in files
        if path.suffix in (".md", ".py", ".yaml", ".json") and path != ROOT / "docs/runbooks.md"
        for command in re.findall(r"(?:^ *|`|\$\(|\$ )((?:oc|kubectl) [^`\n)]+)", path.read_text(), re.MULTILINE)
        for fault in unknown_verbs(command.split())
    ]
    assert found == []


def test_the_alerts_send_the_reader_only_to_what_a_node_has():
    text = " ".join((ROOT / "nodeagent/runbooks/alerts.md").read_text().split())
    (command,) = re.findall(r"log in with .*? and run `([^`]+)`", text)
    assert not list(faults(command, "openshift", "node"))


def test_every_runbook_leads_to_the_report_with_the_api_and_without():
    for reason in Reason:
        text = " ".join(render_runbook(reason).split())
        assert "`nodeagent diagnose --node NODE`" in text and "`ssh core@NODE curl " in text


@pytest.mark.parametrize(
    ("faults_too", "start"), [((), "nodeagent trace --node n7 "), ((unreadable("api_session"),), "curl ")]
)
def test_a_trace_is_asked_from_the_workstation_unless_the_node_has_lost_the_api(faults_too, start):
    runbook = RUNBOOKS[Reason.PacketDroppedByFlow]
    assert next_steps(runbook, "openshift", command_values(made(*faults_too)))[0].command.startswith(start)


def test_every_alert_leads_to_a_command_for_the_workstation():
    rules = yaml.safe_load((ROOT / "monitoring/alerts.yaml").read_text())["groups"][0]["rules"]
    descriptions = [rule["annotations"]["description"] for rule in rules if "alert" in rule]
    assert descriptions
    assert [text for text in descriptions if "`nodeagent diagnose --node " not in text] == []


@pytest.mark.parametrize(
    ("line", "place", "fault"),
    [
        ("oc cordon w0", "cluster", "oc has no cordon"),
        ("oc -n x adm get pods", "cluster", "oc adm has no get"),
        ("nodeagent trace a/b 10.0.0.1:80", "node", "node has no nodeagent"),
        ("timeout 15 tcpdump -nn", "node", "node has no tcpdump"),
        ("ip link; echo $(ovn-nbctl show) | wc -l", "node", "node has no ovn-nbctl"),
        ("crictl exec $(crictl ps -q --name '^sbdb$') ovn-nbctl show", "node", "sbdb has no ovn-nbctl"),
        ("oc exec pod -c nb-ovsdb -- ovn-nbctl show", "cluster", "nb-ovsdb has no ovn-nbctl"),
        ("xargs -n 1 crictl logs", "cluster", "cluster has no crictl"),
    ],
)
def test_the_table_refuses(line, place, fault):
    assert [found.removeprefix("openshift's ") for found in faults(line, "openshift", place)] == [fault]


@pytest.mark.parametrize("platform", PLATFORMS)
@pytest.mark.parametrize(
    "step",
    [
        Step("", "ovn-sbctl show | grep Chassis && ovn-nbctl show; ovs-vsctl show"),
        Step("", "echo $(ovn-appctl -t ovn-northd status)"),
        Step("", "timeout 5 tcpdump -c 1"),
        on_cluster("", "{kubectl} drain {node}"),
    ],
)
def test_a_runbook_need_only_name_the_program(step, platform):
    assert faults(fill_command(step, platform, {}), platform, step.where) == []


@pytest.mark.parametrize(
    ("target", "container"),
    [("ovn-controller", "ovn-controller"), ("ovn-northd", "northd"), ("/var/run/ovn/ovnsb_db.ctl", "sbdb")],
)
def test_a_daemon_is_asked_in_its_own_container(target, container):
    assert f"'^{container}$'" in fill_command(Step("", f"ovn-appctl -t {target} version"), "openshift", {})


def test_outside_text_is_never_taken_for_a_program():
    step = Step("", "ip link show {link}")
    assert fill_command(step, "openshift", {"link": "x; tcpdump y"}) == "ip link show 'x; tcpdump y'"


def test_a_node_is_cordoned_by_each_clients_own_verb():
    runbook = RUNBOOKS[Reason.NodeSubnetExhausted]
    commands = {step.command for platform in PLATFORMS for step in next_steps(runbook, platform, {"node": "w0"})}
    assert {"oc adm cordon w0", "kubectl cordon w0"} <= commands
