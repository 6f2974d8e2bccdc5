"""The shipped unit and the Quadlet unit under a real systemd, installed and removed with the documented commands."""

import pytest

from lab.deploy.deployed import checks, is_healthy, names_first, wait_for_report
from lab.deploy.manual import documented
from lab.deploy.systemd import Systemd, kernel_status
from lab.faults import inject
from lab.waiting import wait_until

CAP_DAC_OVERRIDE, CAP_NET_RAW = 1, 13
COMMANDS = {"pip": ("python3 -m venv", "systemctl disable"), "quadlet": ("install -D", "systemctl stop")}


@pytest.fixture(scope="module")
def node(container_host):
    return container_host()


@pytest.fixture(scope="module")
def machine(node, images):
    machine = Systemd(node)
    machine.install_podman(images)
    return machine


@pytest.fixture(scope="module", params=COMMANDS)
def way(request, node, machine):
    install, remove = COMMANDS[request.param]
    node.forget()
    machine.run("rm", "-rf", "/var/lib/kubelet", "/var/lib/nodeagent", "/var/lib/private/nodeagent")
    machine.run("sh", "-ec", documented(install))
    yield request.param
    machine.run("sh", "-ec", documented(remove))
    assert machine.process("nodeagent") is None


@pytest.fixture
def systemd(way, machine):
    yield machine
    print(machine.run("journalctl", "--unit=nodeagent", "--lines=40").stdout)  # shown if the test failed


def give_kubelet_credentials(node, systemd):
    node.run("chmod", "-R", "go=", "/var/lib/kubelet")
    node.run("cp", "-aT", "/var/lib/kubelet", f"{systemd.ROOT}/var/lib/kubelet")


def test_it_starts_without_credentials_and_takes_them_up_later(node, systemd):
    process = systemd.process("nodeagent")
    report = wait_for_report(node, lambda report: checks(report)["service_vip"] == "ok")
    assert (checks(report)["api_access"], report["findings"]) == ("unknown", [])

    give_kubelet_credentials(node, systemd)
    wait_for_report(node, is_healthy)
    assert process.is_running()
    wait_until(lambda: systemd.run("ls", "/var/lib/nodeagent/").stdout, "the agent to save its state")


def test_systemctl_status_shows_the_verdict_and_a_sick_node_restarts_nothing(node, systemd):
    def status_line():
        lines = systemd.run("systemctl", "status", "--full", "nodeagent").stdout.splitlines()
        return "".join(line for line in lines if line.strip().startswith("Status:"))

    def last_fed():
        return systemd.show("nodeagent", "WatchdogTimestampMonotonic")

    give_kubelet_credentials(node, systemd)
    process = systemd.process("nodeagent")
    with inject(node, "node-recreated"):
        before = last_fed()
        wait_for_report(node, names_first("ManagementPortSubnetMismatch"))
        wait_until(lambda: "ManagementPortSubnetMismatch" in status_line(), "the verdict", interval=0.5)
        wait_until(lambda: last_fed() != before, "the watchdog to be fed", interval=0.5)
    wait_until(lambda: "ManagementPortSubnetMismatch" not in status_line(), "the verdict to clear", interval=0.5)
    assert process.is_running()


def test_the_watchdog_restarts_a_hung_agent(node, systemd, way):
    since = systemd.run("date", "+@%s").stdout.strip()
    hung = systemd.process("nodeagent")
    hung.suspend()
    wait_until(lambda: not hung.is_running(), "the watchdog to strike", timeout=120, interval=0.5)
    wait_for_report(node, lambda report: checks(report)["service_vip"] == "ok")
    journal = systemd.run("journalctl", "--unit=nodeagent", f"--since={since}").stdout
    assert "Watchdog timeout" in journal
    if way == "pip":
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


def test_the_unit_is_valid_and_hardened(systemd, way):
    if way == "pip":
        # Without this option a misspelt key is only a warning.
        systemd.run("systemd-analyze", "verify", "--recursive-errors=yes", "nodeagent.service")
        scored = systemd.run("systemd-analyze", "security", "--threshold=30", "nodeagent.service", check=False)
        assert scored.returncode == 0, scored.stdout
    status = kernel_status(systemd.process("nodeagent"))
    assert (status["NoNewPrivs"], status["Seccomp"]) == ("1", "2")
    assert int(status["CapBnd"], 16) == 1 << CAP_DAC_OVERRIDE | 1 << CAP_NET_RAW
