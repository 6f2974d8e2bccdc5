"""The table of causes: what its parts join, and on which networks."""

from functools import reduce
from operator import or_

import pytest

from nodeagent.diagnosis.causes import BREAKS, NEEDS
from nodeagent.diagnosis.explaining import causes_of
from nodeagent.diagnosis.parts import Part
from nodeagent.model import facts as f
from nodeagent.model.reasons import Reason as R
from nodeagent.model.report import Observation, Subject
from tests.checks.test_reasons import ANNOTATED, event
from tests.made_up import NEW_SUBNET, edit, facts, node, report, story


@pytest.mark.parametrize("table", [BREAKS, NEEDS], ids=["broken", "needed"])
def test_no_part_is_left_out(table):
    assert reduce(or_, (entry.parts for entry in table)) == ~Part(0)


def on(network, reason):
    return Observation(reason, "critical", "", about=Subject(networks=frozenset({network})))


@pytest.mark.parametrize(
    ("cause", "its_network", "explains"),
    [
        (R.ManagementPortDown, "default", {"default"}),
        (R.ManagementPortDown, "blue", {"blue"}),
        (R.NodeSubnetMissing, "default", {"default"}),
        (R.OVSDown, "default", {"default", "blue", "red"}),
        (R.OVNControllerDown, "default", {"default", "blue", "red"}),
        (R.ConntrackFull, "default", {"default", "blue", "red"}),
    ],
)
def test_a_fault_reaches_other_networks_only_by_a_part_that_they_share(cause, its_network, explains):
    symptoms = {network: on(network, R.LocalPodUnreachable) for network in ("default", "blue", "red")}
    assert {name for name, seen in symptoms.items() if causes_of(seen, [on(its_network, cause)], node())} == explains


def test_a_pod_that_waits_for_an_additional_network_is_not_explained_by_the_default_one():
    waits = (ANNOTATED, event('error adding container to network "blue": timed out waiting for OVS port binding'))
    assert "PodPortNotBound warning" in story(report(*waits, NEW_SUBNET))
    assert "PodPortNotBound < OVSDown" in story(report(*waits, facts(vswitchd=f.Daemon("dead"))))


@pytest.mark.parametrize(
    ("remote", "verdict"),
    [("ssl:198.51.100.11:9642", "< UplinkDown"), ("unix:/var/run/ovn/ovnsb_db.sock", "critical")],
)
def test_only_a_central_southbound_database_needs_the_uplink(remote, verdict):
    down = edit("kernel", uplinks=(f.Link("ens5", False, False, "52:54:00:aa:00:07", 1500),))
    steps = (down, edit("switch", southbound_remote=remote), edit("ovn_controller", southbound_connected=False))
    assert f"OVNControllerDisconnected {verdict}" in story(report(*steps))


def test_the_words_of_the_evidence_decide_nothing():
    in_words = Observation(R.OVSDown, "critical", "", {"daemon": f.OVSDB_SERVER})
    typed = Observation(R.OVSDown, "critical", "", program=f.OVSDB_SERVER)
    symptom = Observation(R.ServiceVIPUnreachable, "critical", "")
    assert [causes_of(symptom, [cause], node()) for cause in (in_words, typed)] == [{R.OVSDown}, set()]
