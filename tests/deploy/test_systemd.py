"""The shipped unit under a real systemd, installed with the documented commands."""

import pytest

from lab.agent import reasons
from lab.deploy.deployed import checks, unknown_checks, wait_for_report
from lab.deploy.manual import documented
from lab.deploy.systemd import Systemd
from lab.faults import inject
from lab.waiting import wait_until


@pytest.fixture(scope="module")
def node(container_host):
    return container_host()


@pytest.fixture(scope="module")
def systemd(node):
    systemd = Systemd(node)
    systemd.run("sh", "-ec", "cd /src\n" + documented("python3 -m venv"))
    return systemd


def give_kubelet_credentials(node, systemd):
    node.run("chmod", "-R", "go=", "/var/lib/kubelet")
    node.run("cp", "-aT", "/var/lib/kubelet", f"{systemd.ROOT}/var/lib/kubelet")


def test_it_starts_without_credentials_and_takes_them_up_later(node, systemd):
    systemd.run("rm", "-rf", "/var/lib/kubelet")
    systemd.run("systemctl", "restart", "nodeagent")
    process = systemd.show("nodeagent", "MainPID")
    report = wait_for_report(node, lambda report: checks(report)["service_vip"] == "ok")
    assert checks(report)["api_access"] == "unknown"

    give_kubelet_credentials(node, systemd)
    wait_for_report(node, lambda report: report["status"] == "ok" and not unknown_checks(report))
    assert systemd.show("nodeagent", "MainPID") == process
    wait_until(lambda: systemd.run("ls", "/var/lib/nodeagent/").stdout, "the agent to save its state")


def test_systemctl_status_shows_the_verdict(node, systemd):
    def shows_the_loop():
        lines = systemd.run("systemctl", "status", "--full", "nodeagent").stdout.splitlines()
        return any(line.strip().startswith("Status:") and "OVSTranslationLoop" in line for line in lines)

    give_kubelet_credentials(node, systemd)
    assert not shows_the_loop()
    with inject(node, "flow-loop"):
        wait_for_report(node, lambda report: reasons(report)[:1] == ["OVSTranslationLoop"])
        wait_until(shows_the_loop, "the verdict in systemctl status")
        fed = systemd.show("nodeagent", "WatchdogTimestampMonotonic")
        wait_until(lambda: systemd.show("nodeagent", "WatchdogTimestampMonotonic") != fed, "a feed on a sick node")
        assert systemd.show("nodeagent", "NRestarts") == "0"
    node.forget()


def test_the_watchdog_restarts_a_hung_agent(node, systemd):
    hung = systemd.show("nodeagent", "MainPID")
    systemd.run("systemctl", "kill", "--signal=STOP", "nodeagent")
    wait_until(lambda: systemd.show("nodeagent", "MainPID") not in (hung, "0"), "a restart", timeout=120, interval=1)
    wait_for_report(node, lambda report: checks(report)["service_vip"] == "ok")
    journal = systemd.run("journalctl", "--unit=nodeagent").stdout
    assert "Watchdog timeout" in journal
    assert "most recent call first" in journal


def test_the_environment_file_sets_options_and_a_stop_is_clean(node, systemd):
    environment = systemd.path("/etc/nodeagent/nodeagent.env")
    shipped = environment.read_text()
    environment.write_text(shipped.replace("#NODEAGENT_NODE_NAME", "NODEAGENT_NODE_NAME"))
    systemd.run("systemctl", "restart", "nodeagent")
    wait_for_report(node, lambda report: report["node"] == "worker-0")
    systemd.run("systemctl", "stop", "nodeagent")
    assert systemd.show("nodeagent", "Result") == "success"
    environment.write_text(shipped)
    systemd.run("systemctl", "start", "nodeagent")


def test_the_unit_is_valid_and_scores_3_or_less(systemd):
    # Without this option a misspelt key is only a warning.
    verified = systemd.run("systemd-analyze", "verify", "--recursive-errors=yes", "nodeagent.service", check=False)
    assert verified.returncode == 0, verified.stderr
    scored = systemd.run("systemd-analyze", "security", "--threshold=30", "nodeagent.service", check=False)
    print(scored.stdout.splitlines()[-1])
    assert scored.returncode == 0, scored.stdout
