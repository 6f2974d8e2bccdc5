from functools import partial

import pytest

from tests.monitoring.timeline import BACKENDS, LONG, Fault, Node, check_alerts, logged

MISMATCH = "ManagementPortSubnetMismatch"
VIP = "ServiceVIPUnreachable"
LOOP = "OVSTranslationLoop"
API = "APIServerUnreachable"
DNS = "ClusterDNSUnreachable"
BACKEND_DOWN = "APIServerBackendDown"


@pytest.fixture
def check(tmp_path):
    return partial(check_alerts, tmp_path)


def alert(name, severity="warning", **labels):
    return {"alertname": f"NodeAgent{name}", "severity": severity, **labels}


MANY = alert("ManyNodesCritical", "critical")


SILENT = alert("ManyNodesSilent", "critical")
RISK = "MTUTooLarge"


def node_fault(reason, node="w0", impact=None):
    return alert("NodeFault", node=node, reason=reason, impact=impact or ("warning" if reason == RISK else "critical"))


def among_healthy(*nodes, total=5, **keywords):
    return [*nodes, *(Node(**keywords) for _ in range(total - len(nodes)))]


def text(of, minute, annotations, **labels):
    labels |= {key: value for key, value in of.items() if key != "alertname"}
    ask = f"ssh core@{labels.get('node', 'NODE')} curl -s localhost:9068/diagnose"
    shared = {"runbook_url": "", "without_api": f"If the API is down, run `{ask}`, or use the node's console."}
    expected = [{"exp_labels": labels, "exp_annotations": annotations | shared}]
    return {"alertname": of["alertname"], "eval_time": f"{minute}m", "exp_alerts": expected}


def test_one_fault_gives_one_alert_that_names_the_node_and_the_cause(check):
    faults = [Fault(MISMATCH, (10, 30)), Fault(VIP, (10, 30), is_cause=False), Fault("NodeRecreated", severity="info")]
    words = {
        "summary": f"w0 has a network fault: {MISMATCH}",
        "description": f"On w0, {MISMATCH} is making traffic or new pods fail. "
        "Run `nodeagent diagnose --node w0` for the evidence and the fix.",
        "runbook": f"nodeagent explain {MISMATCH}",
    }
    fired = node_fault(MISMATCH)
    check(
        among_healthy(Node(faults)),
        ever=[fired],
        at={15: [], 16: [fired], 29: [fired], 31: []},
        texts=[text(fired, 20, words, scope="node")],
    )


def test_a_split_gives_one_alert_however_small_its_sides(check):
    split = "PeerTunnelDown"
    sides = [Node([Fault(split, (start, 30), severity="warning")]) for start in (10, 12)]
    words = {
        "summary": f"Some nodes cannot reach each other: {split}",
        "description": f"2 nodes report {split}, so look at the network between them. `nodeagent fleet` shows the "
        "sides, and `nodeagent diagnose --node NAME` has the fix.",
        "nodes": "w0, w1",
        "runbook": f"nodeagent explain {split}",
    }
    fired = alert("ClusterFault", reason=split)
    check(among_healthy(*sides, total=9), ever=[fired], at={33: []}, texts=[text(fired, 20, words, scope="node")])
    check(among_healthy(sides[0]), ever=[node_fault(split, impact="warning")])


def test_a_cluster_of_one_node_gets_the_node_alert(check):
    check([Node([Fault(MISMATCH)])], ever=[node_fault(MISMATCH)])


def test_a_symptom_seen_before_its_cause_gives_no_second_alert(check):
    faults = [Fault(VIP, (10, 12)), Fault(VIP, (12, 61), is_cause=False), Fault(MISMATCH, (12, 61))]
    check(among_healthy(Node(faults)), ever=[node_fault(MISMATCH)])


def test_two_causes_give_two_alerts(check):
    nodes = among_healthy(Node([Fault(MISMATCH), Fault("MTUTooLarge", severity="warning")]))
    check(nodes, ever=[node_fault(MISMATCH), node_fault("MTUTooLarge")])


def test_lost_scrapes_lucky_probes_and_changes_of_severity_do_not_reset_the_wait(check):
    faults = [Fault(VIP, (10, 12)), Fault(VIP, (12.5, 14), "warning"), Fault(VIP, (14, 61))]
    check(among_healthy(Node(faults, silent=(14.5, 15.5))), at={16: [node_fault(VIP)]})


@pytest.mark.parametrize(
    "faults",
    [
        [Fault("ManagementPortRouteMissing", (10, 11))],
        [Fault("ManagementPortRouteMissing", (start, start + 1)) for start in range(10, 50, 5)],
        [logged(LOOP, 10, 10.5, 11)],
        [logged(LOOP, 10, 11, severity="critical"), Fault(VIP, (10, 11), is_cause=False)],
        [logged(LOOP, 10, 17)],
    ],
    ids=["state", "state, again and again", "log lines", "log lines and a symptom", "two stray lines"],
)
def test_a_fault_repaired_within_a_minute_gives_none(check, faults):
    check(among_healthy(Node(faults)), ever=[])


def test_lines_that_keep_coming_alert_until_they_stop(check):
    check(among_healthy(Node([logged(LOOP, *range(10, 21))])), at={16: [node_fault(LOOP, impact="warning")], 24: []})


def test_rare_lines_alert_once_they_have_gone_on_for_long(check):
    check(among_healthy(Node([logged(LOOP, *range(5, 60, 6))])), at={25: [], 40: [node_fault(LOOP, impact="warning")]})


def test_an_old_line_alerts_while_its_symptom_goes_on(check):
    faults = [logged(LOOP, 10, severity="critical"), Fault(VIP, (10, 20), is_cause=False)]
    check(among_healthy(Node(faults)), ever=[node_fault(LOOP)])


def test_an_old_line_does_not_ride_on_another_faults_alert(check):
    faults = [logged("OVSPortFailed", 10), Fault(MISMATCH), Fault(VIP, is_cause=False)]
    check(among_healthy(Node(faults)), ever=[node_fault(MISMATCH)])


def test_the_same_fault_on_most_nodes_gives_one_cluster_alert(check):
    broken = [Node([Fault(VIP, (10 + index / 10, 40 + index / 10))]) for index in range(24)]
    fired = alert("ClusterFault", "critical", reason=VIP)
    words = {
        "summary": f"Most nodes report {VIP}",
        "description": f"24 nodes report {VIP}, so look for what they share: the control plane, an upgrade "
        "or a change of configuration. `nodeagent fleet` lists them, and `nodeagent diagnose --node NAME` has the fix.",
        "nodes": "w0, w1, w10, w11, w12 and more",
        "runbook": f"nodeagent explain {VIP}",
    }
    check(among_healthy(*broken, total=30), ever=[fired], at={45: []}, texts=[text(fired, 30, words, scope="node")])


def test_a_mere_risk_on_most_nodes_is_a_warning_and_hides_no_other_fault(check):
    risk = Fault("MTUTooLarge", severity="warning")
    nodes = among_healthy(Node([risk, Fault(MISMATCH)]), Node([risk]), Node([risk]))
    check(nodes, ever=[alert("ClusterFault", reason="MTUTooLarge"), node_fault(MISMATCH)])


def test_half_of_the_nodes_are_not_most(check):
    nodes = among_healthy(Node([Fault(VIP)]), Node([Fault(VIP)]), total=4)
    check(nodes, ever=[node_fault(VIP), node_fault(VIP, "w1")])


def test_a_control_plane_outage_gives_one_alert_and_blames_no_node(check):
    faults = [Fault("APIServerUnreachable"), Fault(VIP, is_cause=False)]
    check(among_healthy(faults=faults), ever=[alert("ClusterFault", "critical", reason="APIServerUnreachable")])


def test_a_control_plane_fault_that_few_nodes_see_names_them(check):
    fired = alert("ControlPlaneFault", reason="APIServerUnreachable")
    words = {
        "summary": "Some nodes see a fault in the control plane: APIServerUnreachable",
        "description": "2 node(s) report APIServerUnreachable. Run `nodeagent diagnose --node NAME` for one of them.",
        "nodes": "w0, w1",
        "runbook": "nodeagent explain APIServerUnreachable",
    }
    cut_off = Node([Fault("APIServerUnreachable")])
    check(among_healthy(cut_off, cut_off), ever=[fired], texts=[text(fired, 30, words, scope="control-plane")])


def test_the_few_that_cannot_reach_an_api_that_most_do_are_blamed(check):
    fired = node_fault(API)
    words = {
        "summary": f"w0 has a network fault: {API}",
        "description": f"On w0, {API} is making traffic or new pods fail. Most nodes reach the API, so the fault is on "
        "this node or on its way there. Run `nodeagent diagnose --node w0` for the evidence and the fix.",
        "runbook": f"nodeagent explain {API}",
    }
    nodes = among_healthy(Node([Fault(API, silences_api=True)]))
    check(nodes, ever=[fired], texts=[text(fired, 30, words, scope="node")])


@pytest.mark.parametrize(("total", "is_theirs"), [(7, True), (6, False)])
def test_cut_off_nodes_are_critical_only_while_most_reach_the_api(check, total, is_theirs):
    nodes = among_healthy(*[Node([Fault(API, silences_api=True)])] * 3, total=total)
    theirs = [MANY, *(node_fault(API, f"w{index}") for index in range(3))]
    check(nodes, ever=theirs if is_theirs else [alert("ControlPlaneFault", reason=API)])


def test_an_api_that_is_down_marks_no_node_though_their_pods_fail(check):
    faults = [Fault(API, silences_api=True), Fault(VIP, is_cause=False), Fault("PodCannotReachVIP", is_cause=False)]
    check(among_healthy(faults=faults), ever=[alert("ClusterFault", "critical", reason=API)])


def test_dns_without_servers_marks_no_node(check):
    nodes = among_healthy(*[Node([Fault(DNS, scope="control-plane")])] * 3, total=7)
    check(nodes, ever=[alert("ControlPlaneFault", reason=DNS)])


def test_brief_outages_in_another_scope_give_none(check):
    blips = [Fault(DNS, (minute, minute + 0.5), scope="control-plane") for minute in range(10, 50, 2)]
    check(among_healthy(faults=blips), ever=[])


def test_critical_nodes_with_different_causes_add_up(check):
    causes = (VIP, MISMATCH, "PodCannotReachVIP")
    words = {
        "summary": "3 nodes have a critical network fault",
        "description": "Traffic or new pods are failing on 3 nodes, a tenth of the cluster or more. `nodeagent fleet` "
        "groups them by cause, and `nodeagent diagnose --node NAME` has the fix. Look for what they share: a zone, "
        "a machine pool or a rollout.",
        "nodes": "w0, w1, w2",
        "runbook": "nodeagent explain NodeAgentManyNodesCritical",
    }
    own = [node_fault(reason, f"w{index}") for index, reason in enumerate(causes)]
    nodes = among_healthy(*(Node([Fault(reason, (10, 30))]) for reason in causes), total=30)
    check(nodes, at={15: [], 16: [*own, MANY], 31: []}, texts=[text(MANY, 20, words)])


@pytest.mark.parametrize(
    ("faults", "total"),
    [
        ([[Fault(VIP)]] * 3, 31),
        ([[Fault(VIP), Fault(MISMATCH)]] * 2, 5),
        ([[Fault(VIP)], [Fault(VIP)], [Fault("MTUTooLarge", severity="warning")]], 5),
    ],
    ids=["under a tenth", "two nodes with two causes each", "one is only a warning"],
)
def test_too_few_critical_nodes(check, faults, total):
    own = [node_fault(fault.reason, f"w{index}") for index, each in enumerate(faults) for fault in each]
    check(among_healthy(*map(Node, faults), total=total), ever=own)


def test_a_fault_that_spreads_always_has_one_critical_alert(check):
    nodes = among_healthy(*[Node([Fault(VIP)])] * 3, *[Node([Fault(VIP, (25, 61))])] * 2, total=8)
    check(nodes, at={28: [MANY], 30.5: [MANY], 31: [alert("ClusterFault", "critical", reason=VIP)]})


@pytest.mark.parametrize("reason", ["ClusterStateRolledBack", "EndpointsRecreated"])
def test_an_event_that_happens_once_still_alerts(check, reason):
    check(among_healthy(faults=[logged(reason, 10)]), ever=[alert("ClusterFault", reason=reason)], at={22: []})


def test_an_api_server_that_stays_down_gives_one_alert(check):
    fault = Fault(BACKEND_DOWN, severity="warning", backend=BACKENDS[1])
    check(among_healthy(faults=[fault]), ever=[alert(BACKEND_DOWN, reason=BACKEND_DOWN, target=BACKENDS[1])])


@pytest.mark.parametrize(
    ("node", "why"),
    [
        (Node(silent=(10, 50)), "silent"),
        (Node(blind=(10, 50)), "blind"),
        (Node(has_target=(50, 61), in_kube_state_metrics=True), "missing"),
    ],
)
def test_a_silent_blind_or_missing_agent_alerts(check, node, why):
    fired = alert("UnwatchedNode", node="w0", why=why)
    check(among_healthy(node), ever=[fired], at={35: [fired], 53: []})


def test_an_agent_that_answers_with_old_results_is_silent(check):
    fired = alert("UnwatchedNode", node="w0", why="silent")
    words = {
        "summary": "The agent on w0 is silent",
        "description": "A network fault on w0 would raise no alert. Prometheus gets no fresh result from the agent: "
        "the node is down or cut off, or the agent is. Try `nodeagent diagnose --node w0`.",
        "runbook": "nodeagent explain NodeAgentUnwatchedNode",
    }
    check(among_healthy(Node(stuck_from=10)), ever=[fired], texts=[text(fired, 40, words)])


@pytest.mark.parametrize(
    ("trouble", "total", "why"),
    [
        ({"silent": (0, 61)}, 5, "silent"),
        ({"blind": (10, 61)}, 5, "blind"),
        ({"has_target": (0, 10)}, 5, "missing"),
        ({"has_target": None, "in_kube_state_metrics": True}, 5, "missing"),
        ({"has_target": None, "in_kube_state_metrics": True}, 1, "missing"),
    ],
)
def test_losing_every_agent_gives_one_alert(check, trouble, total, why):
    check(among_healthy(total=total, **trouble), ever=[alert("UnwatchedCluster", why=why)])


def test_a_node_that_is_removed_gives_none(check):
    check(among_healthy(Node([Fault("NodeNotFound", (10, 12))], silent=(12, 15), has_target=(0, 15))), ever=[])


def test_a_reboot_with_15_minutes_of_silence_gives_none(check):
    stopping = Fault("OVNControllerDown", (9, 10))
    starting = [Fault("ManagementPortMissing", (25, 32)), Fault(VIP, (25, 32), is_cause=False)]
    check(among_healthy(Node([stopping, *starting], silent=(10, 25), booted=24, blind=(32, 34))), ever=[])


def test_a_fault_that_a_node_boots_with_alerts(check):
    check(among_healthy(Node([Fault(MISMATCH, (25, 61))], silent=(10, 25), booted=24)), at={35: [node_fault(MISMATCH)]})


def test_a_restart_of_ovnkube_node_everywhere_gives_none(check):
    faults = [
        Fault("OVNControllerDown", (10, 12)),
        Fault("OVNControllerDisconnected", (12, 13), "warning"),
        logged("CNIServerDown", 10, 11),
        logged("OVNOpenFlowDisconnected", 12),
    ]
    check(among_healthy(faults=faults), ever=[])


def test_a_rolling_restart_of_the_api_servers_gives_none(check):
    turns = [
        Fault(BACKEND_DOWN, (5 + 15 * index, 20 + 15 * index), "warning", backend=backend)
        for index, backend in enumerate(BACKENDS)
    ]
    unlucky_probes = [Fault(VIP, (minute, minute + 0.5)) for minute in range(5, 50)]
    starting = [Fault("EtcdUnavailable", (minute, minute + 1)) for minute in (20, 35, 50)]
    check(among_healthy(faults=[*turns, *unlucky_probes, *starting]), ever=[])


def test_a_fault_that_worsens_changes_its_impact_at_once(check):
    nodes = among_healthy(Node([Fault(VIP, (10, 20), "warning"), Fault(VIP, (20, 61))]))
    check(nodes, at={19.5: [node_fault(VIP, impact="warning")], 20: [node_fault(VIP)]})


def test_a_severity_that_keeps_moving_gives_one_alert(check):
    faults = [Fault(VIP, (start, start + 3), "warning" if start % 2 else "critical") for start in range(10, 61, 3)]
    check(among_healthy(Node(faults)), ever=[node_fault(VIP)], at={16: [node_fault(VIP)]})


def test_a_warning_on_most_nodes_does_not_hide_that_many_are_critical(check):
    risk, causes = Fault(RISK, (0, 61), "warning"), (VIP, MISMATCH, DNS)
    nodes = among_healthy(*(Node([risk, Fault(reason)]) for reason in causes), total=7, faults=[risk])
    own = [node_fault(reason, f"w{index}") for index, reason in enumerate(causes)]
    check(nodes, ever=[alert("ClusterFault", reason=RISK), MANY, *own])


def test_a_warning_on_most_nodes_does_not_hide_the_node_where_it_is_critical(check):
    nodes = among_healthy(Node([Fault("PacketLoss")]), faults=[Fault("PacketLoss", severity="warning")])
    check(nodes, ever=[alert("ClusterFault", reason="PacketLoss"), node_fault("PacketLoss")])


@pytest.mark.parametrize(
    "node",
    [Node([Fault(VIP, (10, 20), unseen=(20, 50))]), Node([Fault(VIP, (10, 20))], blind=(20, 50))],
    ids=["its check", "the whole node"],
)
def test_an_alert_stays_while_the_agent_is_blind(check, node):
    fired = [node_fault(VIP)]
    check(among_healthy(node), ever=fired, at={**dict.fromkeys((21, 22, 23, 49), fired), 53: []})


def test_an_alert_stays_until_its_nodes_silence_has_one(check):
    fired, silent = node_fault(VIP), alert("UnwatchedNode", node="w0", why="silent")
    check(among_healthy(Node([Fault(VIP)], silent=(20, 61))), at={23: [fired], 40: [fired], 43: [silent]})


def test_a_short_fault_is_not_made_to_last_by_blindness(check):
    check(among_healthy(Node([Fault(VIP, (10, 13), unseen=(13, 61))])), ever=[])


def four_minutes_in_six(until=61):
    return [Fault(VIP, (start, start + 4)) for start in range(0, until, 6)]


def test_a_node_that_keeps_failing_alerts_until_it_stops(check):
    fired = alert("RecurringFault", node="w0", impact="critical")
    check(among_healthy(Node(four_minutes_in_six(until=36))), ever=[fired], at={20: [], 30: [fired], 50: []})


def test_all_nodes_that_keep_failing_give_one_alert(check):
    check(among_healthy(faults=four_minutes_in_six()), ever=[alert("RecurringFault", impact="critical")])


@pytest.mark.parametrize("minutes", [0.5, 3])
def test_a_node_whose_cause_keeps_changing_alerts(check, minutes):
    causes = (VIP, MISMATCH, DNS)
    faults = [Fault(causes[turn % 3], (turn * minutes, (turn + 1) * minutes)) for turn in range(int(61 / minutes))]
    check(among_healthy(Node(faults)), ever=[alert("RecurringFault", node="w0", impact="critical")])


def test_a_standing_risk_does_not_hide_outages_that_keep_coming(check):
    nodes = among_healthy(Node([Fault(RISK, (0, 61), "warning"), *four_minutes_in_six()]))
    check(nodes, ever=[node_fault(RISK), alert("RecurringFault", node="w0", impact="critical")])


def test_faults_that_each_had_an_alert_give_no_further_one(check):
    check(among_healthy(Node([Fault(VIP, (start, start + 8)) for start in (0, 13, 26, 39)])), ever=[node_fault(VIP)])


@pytest.mark.parametrize(("silent", "total"), [(12, 30), (5, 5)])
def test_nodes_that_go_silent_together_give_one_alert(check, silent, total):
    nodes = among_healthy(*(Node(silent=(10 + index / 10, 50)) for index in range(silent)), total=total)
    check(nodes, ever=[SILENT], at={18: [SILENT], 49: [SILENT], 52: []})


@pytest.mark.parametrize(
    "nodes",
    [
        [Node(silent=(start, start + 15)) for start in (10, 14, 18)],
        [Node(silent=(10, 25), cordoned=True)] * 3,
        [Node(silent=(10, 14))] * 3,
        [Node(silent=(10, 25))] * 2,
    ],
    ids=["one after another", "cordoned", "briefly", "only two"],
)
def test_reboots_are_not_many_silent_nodes(check, nodes):
    check(among_healthy(*nodes, total=10), ever=[])


def test_traffic_that_is_not_tried_for_an_hour_gives_one_alert(check):
    fired = alert("TrafficNotTried", "info", traffic="new pods")
    check(among_healthy(not_tried=(0, 65)), ever=[fired], at={58: [], 61: [fired], 68: []}, minutes=LONG)


def test_traffic_that_nodes_leave_untried_in_turn_gives_none(check):
    check(among_healthy(Node(not_tried=(0, 40)), Node(not_tried=(30, 70))), ever=[], minutes=LONG)


@pytest.mark.parametrize(
    ("cut_off", "fired"),
    [(1, node_fault("OutsideUnreachable")), (5, alert("ClusterFault", reason="OutsideUnreachable"))],
)
def test_an_outside_target_that_is_down_for_all_is_no_nodes_fault(check, cut_off, fired):
    lost = Node([Fault("OutsideUnreachable", severity="warning", scope="control-plane")])
    check(among_healthy(*[lost] * cut_off), ever=[fired])
