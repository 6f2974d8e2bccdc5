"""The daemon and the canary on the lab's node, through changes that must not mark it."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event

from lab import dns
from lab.agent import reasons
from lab.deploy.deployed import checks
from lab.faults import inject
from lab.waiting import wait_until

POD_VIP_PASSES = 'nodeagent_probe_success{probe="pod_service_vip",target="172.30.0.1:443"}'
POD_DNS_PASSES = 'nodeagent_probe_success{probe="pod_dns",target="172.30.0.10:53"}'


def agent_of(lab):
    return lab.node.agent("--interval", "1s", "--kubeconfig", lab.agent_kubeconfig)


def pods_get_through(report):
    return report["status"] == "ok" and checks(report)["pod_service_vip"] == checks(report)["pod_dns"] == "ok"


@contextmanager
def never_marked(agent):
    """Reads the metrics all along, since a wrong verdict at the start or end of an outage is brief."""
    ended = Event()

    def watch():
        while not ended.wait(0.05):
            raised = {series for series, value in agent.metrics().items() if value == 1}
            causes = [series for series in raised if series.startswith("nodeagent_finding_is_cause")]
            assert raised.isdisjoint(f'nodeagent_node_status{{status="{bad}"}}' for bad in ("warning", "critical")), (
                causes
            )

    with ThreadPoolExecutor(1) as thread:
        watching = thread.submit(watch)
        try:
            yield
        finally:
            ended.set()
        watching.result()


def test_outages_of_the_api_and_of_dns_begin_and_end_without_marking_the_node(labs):
    lab = labs(canary=True)
    with agent_of(lab) as agent:
        agent.wait_for(pods_get_through)
        with never_marked(agent):
            with inject(lab.node, "dns-servers-stopped"):
                wait_until(lambda: agent.metrics().get(POD_DNS_PASSES) == 0, "DNS to fail")
                agent.wait_for(lambda report: report["findings"][0]["evidence"].get("backends") == "none")
            agent.wait_for(pods_get_through)
            with inject(lab.node, "control-plane-stopped"):
                wait_until(lambda: agent.metrics().get(POD_VIP_PASSES) == 0, "the pods' VIP to fail")
                report = agent.wait_for(lambda report: "PodCannotReachVIP" in reasons(report))
                assert {finding["explained_by"] for finding in report["findings"][1:]} == {"APIServerUnreachable"}
            agent.wait_for(pods_get_through, 150)


def test_an_agent_that_restarts_without_the_api_still_asks_the_canary(labs):
    lab = labs(canary=True)
    with agent_of(lab) as agent:
        agent.wait_for(pods_get_through)
    with inject(lab.node, "api-firewalled"), agent_of(lab) as agent:
        agent.wait_for(lambda report: (checks(report)["pod_dns"], checks(report)["pod_addresses"]) == ("ok", "unknown"))
        with inject(lab.node, "dns-blocked"):
            agent.wait_for(lambda report: "ClusterDNSUnreachable" in reasons(report))


def test_a_canary_that_restarts_is_not_tried_meanwhile(labs):
    lab = labs(canary=True)
    with agent_of(lab) as agent:
        agent.wait_for(pods_get_through)
        with never_marked(agent):
            lab.node.residents.canary_process.stop()
            report = agent.wait_for(lambda report: "traffic from pods" in report["not_tried"])
            assert (report["status"], checks(report)["canary"]) == ("ok", "skipped")
            lab.node.residents.canary_process.start()
            agent.wait_for(pods_get_through)


def test_a_rolling_restart_of_dns_raises_nothing_and_dual_stack_leaves_nothing_untried(labs):
    lab = labs(canary=True, nodes=2, tunnels=True, families="dual")
    with agent_of(lab) as agent:
        agent.wait_for(lambda report: pods_get_through(report) and not report["not_tried"])
        for node in lab.nodes:
            # As a pod that terminates: it leaves the load balancers first, and stops afterwards.
            dns.publish(lab.nodes, leaving=node)
            node.residents.dns_server.stop()
            agent.wait_for_next_look()
            node.residents.dns_server.start()
            dns.publish(lab.nodes)
        assert "ClusterDNSUnreachable" not in agent.output
        assert pods_get_through(agent.wait_for_next_look())
