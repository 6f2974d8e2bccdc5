"""The example for Alertmanager, judged by the real one."""

import subprocess
from contextlib import closing

import pytest

from lab import programs
from lab.host import Host
from lab.waiting import wait_until
from monitoring.generate import HERE

CONFIG = HERE / "alertmanager.yaml"


@pytest.mark.parametrize(
    ("labels", "receiver"),
    [
        ("alertname=NodeAgentNodeFault severity=warning impact=critical", "pager"),
        ("alertname=NodeAgentNodeFault severity=warning impact=warning", "tickets"),
        ("alertname=NodeAgentManyNodesSilent severity=critical", "pager"),
        ("alertname=NodeAgentTrafficNotTried severity=info", "nobody"),
    ],
)
def test_an_alert_goes_to_its_receiver(labels, receiver):
    command = [programs.find("amtool"), "config", "routes", "test", f"--config.file={CONFIG}", *labels.split()]
    assert subprocess.check_output(command, text=True).strip() == receiver


def test_many_critical_nodes_page_once(tmp_path):
    with closing(Host("monitoring")) as host:

        def amtool(*arguments):
            return host.run("amtool", "--alertmanager.url=http://127.0.0.1:9093", *arguments, check=False)

        # Debian's build reads its templates from there.
        host.run("mount", "-n", "--bind", programs.folder("alertmanager") / "root/usr/share", "/usr/share")
        options = (f"--config.file={CONFIG}", f"--storage.path={tmp_path}", "--cluster.listen-address=")
        host.popen("prometheus-alertmanager", *options, "--web.listen-address=127.0.0.1:9093")
        wait_until(lambda: amtool("alert", "query").returncode == 0, "Alertmanager to start")
        for node, impact in (("w0", "critical"), ("w1", "warning")):
            amtool("alert", "add", "NodeAgentNodeFault", f"node={node}", f"impact={impact}")
        assert "w0" in amtool("alert", "query", "--output=extended").stdout
        amtool("alert", "add", "NodeAgentManyNodesCritical", "severity=critical")
        wait_until(lambda: "w0" in amtool("alert", "query", "--inhibited", "--output=extended").stdout, "inhibition")
        assert "w1" not in amtool("alert", "query", "--inhibited", "--output=extended").stdout
