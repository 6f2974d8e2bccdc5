"""A real UDP flow that outlives its backend."""

import socket
from contextlib import ExitStack, suppress

import pytest

from lab import services
from lab.addresses import host_port
from lab.node import health, logical
from lab.waiting import wait_until
from tests.trace.test_lab import name, trace

SOURCE_PORT = 40123


@pytest.mark.parametrize("options", [{}, {"families": "ipv6"}], ids=["ipv4", "ipv6"])
def test_a_flow_to_a_backend_that_is_gone_is_named_and_its_fix_works(labs, options):
    node = labs(**options).node
    client, (old, new) = node.check_target, node.pods.add(2)
    address, key = node.plan.families[0].services[81], f"{old.namespace}/stats"
    with ExitStack() as undo:
        vip = undo.enter_context(services.service([node], "stats", [old], "udp"))

        def bound(pod, port):
            end = undo.enter_context(health.open_socket(node, pod, address, socket.SOCK_DGRAM))
            end.bind(("", port))
            return end

        def arrives(sender, pod):
            sender.sendto(b"1", (str(address), services.PORT))
            with suppress(TimeoutError):
                return bool(servers[pod.name].recv(1))
            return False

        servers = {pod.name: bound(pod, services.TARGET_PORT) for pod in (old, new)}
        standing, later = bound(client, SOURCE_PORT), bound(client, SOURCE_PORT + 1)
        wait_until(lambda: arrives(standing, old), "the flow to reach its first backend")
        servers[old.name].sendto(b"1", (str(client.addresses[0]), SOURCE_PORT))
        assert standing.recv(1)

        # As with cluster DNS: the switch prefers another backend now, and the router still has both.
        services.set_backends(node, key, "udp", vip, [new])
        router = logical.balancer_name(node.plan, key, "udp", "router")
        both = ",".join(host_port(pod.addresses[0], services.TARGET_PORT) for pod in (old, new))
        node.ovn.nbctl(["set", "Load_Balancer", router, f'vips:"{vip}"="{both}"'])
        wait_until(lambda: arrives(later, new), "a new flow to reach the new backend")
        answer = trace(node, name(client), vip, "--udp")
        assert (answer["verdict"], answer["next_steps"]) == ("delivered", [])
        assert answer["notes"] == ["Conntrack has 2 standing UDP flows from this source to this address."]

        node.ovn.nbctl(["remove", "Load_Balancer", router, "vips", f'"{vip}"'])
        node.pods.remove([old])
        assert not arrives(standing, new)
        answer = trace(node, name(client), vip, "--udp")
        gone = host_port(old.addresses[0], services.TARGET_PORT)
        assert (answer["verdict"], answer["ending"]) == ("dropped", "stale_flow"), answer
        assert f"from source port {SOURCE_PORT} to the backend {gone}, which is gone" in answer["summary"]

        confirm, fix = answer["next_steps"]
        assert (confirm["disruptive"], fix["disruptive"]) == (False, True)
        assert len(node.run("sh", "-c", confirm["command"]).stdout.splitlines()) == 2
        node.run("sh", "-c", fix["command"])
        (spared,) = node.run("sh", "-c", confirm["command"]).stdout.splitlines()
        assert f"sport={SOURCE_PORT + 1}," in spared
        assert arrives(standing, new)
        assert trace(node, name(client), vip, "--udp")["verdict"] == "delivered"
