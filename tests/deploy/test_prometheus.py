"""A real Prometheus, with the shipped scrape configuration and rules, watching the real agent from another machine."""

import json
import re
from contextlib import contextmanager, suppress
from http.client import HTTPConnection
from urllib.parse import urlencode

import yaml

from lab import web
from lab.errors import LabError
from lab.faults import inject
from lab.waiting import wait_until
from monitoring.generate import HERE

CAUSE = "ManagementPortSubnetMismatch"
RUNBOOKS = "https://git.example.com/runbooks.md"
PROOF = "promtool query instant http://localhost:9090 'count by (node) (nodeagent_node_info)'"


def hastened(rules):
    """Each minute becomes two seconds. The wait after a boot is in plain seconds, and CI's machine may be new."""
    assert rules.count("< 5 * 60") == 2
    rules = rules.replace("< 5 * 60", "< 5").replace("interval: 30s", "interval: 1s")
    return re.sub(r"(\[|for: )(\d+)m", lambda match: f"{match[1]}{2 * int(match[2])}s", rules)


@contextmanager
def prometheus(host, target, folder):
    """Yields a function that asks its API."""
    config = yaml.safe_load((HERE / "scrape-config.yaml").read_text())
    config["scrape_configs"][0] |= {"scrape_interval": "1s", "static_configs": [{"targets": [target]}]}
    (folder / "prometheus.yml").write_text(yaml.safe_dump({**config, "rule_files": ["alerts.yaml"]}))
    (folder / "alerts.yaml").write_text(
        hastened((HERE / "alerts.yaml").read_text()).replace('url: ""', f"url: {RUNBOOKS}")
    )

    def ask(path, **parameters):
        connection = HTTPConnection("127.0.0.1", 9090, timeout=60)
        response = web.request(host, connection, "GET", f"/api/v1/{path}?{urlencode(parameters)}")
        if response.status == 503:
            raise ConnectionError("not ready")
        assert response.status == 200, response.text
        return response.json()["data"]

    def is_ready():
        with suppress(ConnectionError):
            return ask("query", query="1")

    options = (f"--config.file={folder}/prometheus.yml", f"--storage.tsdb.path={folder}/data")
    with host.popen("prometheus", *options, "--web.listen-address=127.0.0.1:9090") as process:
        try:
            wait_until(is_ready, "Prometheus to start")
            yield ask
        finally:
            process.kill()


def dashboard_queries():
    dashboard = json.loads((HERE / "dashboard.json").read_text())
    queries = [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]
    console = json.loads(yaml.safe_load((HERE / "openshift-dashboard.yaml").read_text())["data"]["nodeagent.json"])
    queries += [target["expr"] for row in console["rows"] for panel in row["panels"] for target in panel["targets"]]
    queries.append(re.fullmatch(r"label_values\((.*), node\)", dashboard["templating"]["list"][1]["query"])[1])
    return [query.replace("$node", "w0").replace("$__rate_interval", "1m") for query in dict.fromkeys(queries)]


def test_prometheus_fires_resolves_and_answers_the_dashboard(labs, tmp_path):
    lab = labs(layout="old")
    node = lab.node
    lab.control_plane.write_hosts([(node.plan.address, node.name)])
    with prometheus(lab.control_plane, f"{node.name}:9068", tmp_path) as ask:

        def firing():
            return [alert for alert in ask("alerts")["alerts"] if alert["state"] == "firing"]

        def unanswered():
            empty = [query for query in dashboard_queries() if not ask("query", query=query)["result"]]
            return [query for query in empty if "nodeagent_peer_unreachable" not in query]  # this node has no peer

        def on_the_timeline():
            (query,) = (query for query in dashboard_queries() if query.startswith("max by (node) (4 *"))
            return [series["value"][1] for series in ask("query", query=query.replace("[1m]", "[3s]"))["result"]]

        # With no OVN folder some checks cannot look, which gives that panel something to show.
        with node.agent("--ovn-run-dir", "/run/lab/nowhere", "--interval", "1s"):
            wait_until(lambda: ask("query", query='nodeagent_status{status="ok"} == 1')["result"], "a healthy scrape")
            assert PROOF in (HERE.parent / "docs/monitoring.md").read_text()
            assert '{node="w0"} => 1' in lab.control_plane.run("sh", "-c", PROOF).stdout
            assert firing() == []
            wait_until(lambda: on_the_timeline() == ["0"], "the timeline to show ok")

            with inject(node, "node-recreated"):
                (alert,) = wait_until(firing, "the alert to fire", timeout=120)
                assert alert["labels"] == {
                    "alertname": "NodeAgentNodeFault",
                    "impact": "critical",
                    "node": "w0",
                    "reason": CAUSE,
                    "scope": "node",
                    "severity": "warning",
                }
                assert alert["annotations"]["summary"] == f"w0 has a network fault: {CAUSE}"
                assert alert["annotations"]["runbook_url"] == f"{RUNBOOKS}#{CAUSE.lower()}"
                assert on_the_timeline() == ["4"]
                assert ask("query", query='nodeagent_finding{reason="ServiceVIPUnreachable"} == 1')["result"]
                with suppress(LabError):
                    wait_until(lambda: not unanswered(), "every panel to have data")
                assert unanswered() == []
            wait_until(lambda: not firing(), "the alert to resolve")

        (alert,) = wait_until(firing, "the stopped agent to be noticed", timeout=180)
        assert alert["annotations"]["summary"] == "The agent on w0 is silent"
        assert alert["annotations"]["runbook_url"] == f"{RUNBOOKS}#nodeagentunwatchednode"
        assert on_the_timeline() == ["2"]
        assert {rule["health"] for group in ask("rules")["groups"] for rule in group["rules"]} == {"ok"}
