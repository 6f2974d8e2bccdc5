import json
import re

import yaml

from lab.faults import inject
from monitoring.generate import HERE, generated_files
from nodeagent.model.reasons import Reason
from tests.monitoring.timeline import promtool

RULES = (HERE / "alerts.yaml").read_text()


def test_generated_files_are_current():
    for path, text in generated_files().items():
        assert path.read_text() == text, "run `make generate`"


def test_the_operator_gets_the_same_rules():
    resource = yaml.safe_load((HERE.parent / "daemonset/components/prometheus-operator/rules.yaml").read_text())
    assert resource["spec"] == yaml.safe_load(RULES)


def test_promtool_accepts_the_rules_and_the_scrape_configuration():
    assert "SUCCESS" in promtool("check", "rules", "--lint=all", "--lint-fatal", HERE / "alerts.yaml")
    assert "SUCCESS" in promtool("check", "config", HERE / "scrape-config.yaml")


def test_every_alert_and_reason_has_a_runbook_and_every_link_leads_to_one():
    runbooks = (HERE.parent / "docs/runbooks.md").read_text()
    assert set(re.findall(r"^### (\w+)$", runbooks, re.MULTILINE)) == {*re.findall(r"alert: (\w+)", RULES), *Reason}
    anchors = {heading.lower() for heading in re.findall(r"^#+ (\w+)$", runbooks, re.MULTILINE)}
    assert set(re.findall(r"\]\(#(\w+)\)", runbooks)) <= anchors


def test_each_alert_links_to_the_runbook_that_it_names():
    for rule in yaml.safe_load(RULES)["groups"][0]["rules"]:
        if "alert" in rule:
            name = rule["annotations"]["runbook"].removeprefix("nodeagent explain ")
            anchor = name.replace("{{", "{{ toLower") if "{{" in name else name.lower()
            assert rule["annotations"]["runbook_url"].endswith(f"#{anchor}{{{{ end }}}}")


def test_each_alert_leads_to_a_report_with_the_api_and_without():
    for rule in yaml.safe_load(RULES)["groups"][0]["rules"]:
        if "alert" in rule:
            assert "nodeagent diagnose --node" in rule["annotations"]["description"]
            assert "ssh core@" in rule["annotations"]["without_api"]


def test_the_console_gets_every_panel_in_a_form_that_it_draws():
    grafana = json.loads((HERE / "dashboard.json").read_text())["panels"]
    (text,) = yaml.safe_load((HERE / "openshift-dashboard.yaml").read_text())["data"].values()
    panels = [panel for row in json.loads(text)["rows"] for panel in row["panels"]]
    for source, panel in zip(grafana, panels, strict=True):
        assert panel["type"] in ("singlestat", "table", "graph") and "datasource" not in panel
        assert source["targets"][0]["expr"] in panel["targets"][0]["expr"]
        assert panel["type"] != "table" or "node" in [style["pattern"] for style in panel["styles"]]
    assert set(re.findall(r"\$\{?\w+", text)) == {"$node", "$__rate_interval"}


def test_the_rules_name_only_real_reasons():
    named = {name for names in re.findall(r'reason(?:=|!=|=~)"(.*?)"', RULES) for name in names.split("|")}
    assert named and named <= set(Reason)


def test_the_rules_need_only_metrics_that_the_first_release_has():
    """So they hold while old and new agents are mixed. The stored page lacks the metrics of the agent's own process."""
    released = re.findall(r"^# TYPE (\w+)", (HERE.parent / "tests/stored/metrics-0.1.0.prom").read_text(), re.MULTILINE)
    optional = {"nodeagent_node_boot_time_seconds", "nodeagent_finding_unseen", "nodeagent_not_tried"}
    assert set(re.findall(r"(?<!:)\bnodeagent_\w+", RULES)) <= {*released, *optional}


def test_a_broken_nodes_metrics_pass_promtool_and_are_the_ones_in_the_docs(node):
    with node.agent() as agent, inject(node, "mp0-down"):
        agent.wait_for(lambda report: report["status"] == "critical")
        page = agent.get("/metrics").text
    promtool("check", "metrics", stdin=page)
    exported = set(re.findall(r"^# TYPE (\w+)", page, re.MULTILINE))
    assert set(re.findall(r"(?<!:)\bnodeagent_\w+", RULES)) <= exported
    assert set(re.findall(r"^\| `(nodeagent_\w+)", (HERE.parent / "docs/monitoring.md").read_text(), re.M)) == exported


def test_the_node_problem_detector_rule_reports_a_real_fault(node):
    monitor = json.loads((HERE / "node-problem-detector.json").read_text())
    (rule,), (condition,) = monitor["rules"], monitor["conditions"]
    assert rule["condition"] == condition["type"]
    healthy = node.run("nodeagent", *rule["args"], check=False)
    assert (healthy.returncode, healthy.stdout) == (0, f"{condition['message']}\n")
    with inject(node, "mp0-down"):
        broken = node.run("nodeagent", *rule["args"], check=False)
    assert (broken.returncode, broken.stdout.partition(":")[0]) == (1, "ManagementPortDown")
    assert len(broken.stdout.strip().encode()) <= monitor["pluginConfig"]["max_output_length"]
