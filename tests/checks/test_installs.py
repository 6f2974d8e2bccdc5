"""What an install or a release never has is not "not tried": a healthy node of each passes --strict."""

import pytest

from nodeagent.model import facts as f
from tests.checks.test_healthy_layouts import LAYOUTS
from tests.made_up import absent, edit, facts, report

NO_SOCKETS = absent("vswitchd", "ovsdb_server", "ovn_controller", "switch", "southbound", "northd", "traces", "audits")
MINIMAL = (NO_SOCKETS, absent("northbound_database", "southbound_database", "translations", "ovnkube_log"))
CENTRAL = (edit("switch", southbound_remote="ssl:198.51.100.11:9642"), absent("audits", "translations"))
NO_OVERLAY = (*LAYOUTS["no overlay"], facts(tunnels=f.Tunnels(other_nodes=5)))


@pytest.mark.parametrize("steps", [MINIMAL, CENTRAL, NO_OVERLAY], ids=["minimal", "before 4.14", "no overlay"])
def test_nothing_is_left_untried(steps):
    verdict = report(*steps)
    assert (verdict.status, verdict.not_tried) == ("ok", ())


def test_databases_that_should_be_there_are_missed():
    assert "each pod's port" in report(absent("audits")).not_tried
