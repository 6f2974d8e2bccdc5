"""The backends that a Service should have."""

import msgspec
import pytest

from nodeagent.ovn.services import EndpointSlice, Service, backends, right_choices

READY, STARTING, LEAVING = {}, {"ready": False}, {"ready": False, "serving": True, "terminating": True}


def service(key="shop/web", annotations=None, **spec):
    metadata = dict(zip(("namespace", "name"), key.split("/"), strict=True)) | {"annotations": annotations or {}}
    spec = {"clusterIPs": ["172.30.0.80"], "ports": [{"name": "http", "port": 80}]} | spec
    return msgspec.convert({"metadata": metadata, "spec": spec}, Service)


def endpoints(*states, port=8080, name="http", prefix="10.0.0."):
    """The nth is on the node wN."""
    listed = [{"addresses": [f"{prefix}{n}"], "conditions": c, "nodeName": f"w{n}"} for n, c in enumerate(states, 1)]
    ports = [{"name": name, "port": port}]
    return msgspec.convert({"metadata": {}, "endpoints": listed, "ports": ports}, EndpointSlice)


@pytest.mark.parametrize(
    ("slices", "node", "spec", "expected"),
    [
        ([endpoints(READY, STARTING, LEAVING)], None, {}, ["10.0.0.1:8080"]),
        ([endpoints(STARTING, LEAVING)], None, {}, ["10.0.0.2:8080"]),
        ([endpoints(READY, LEAVING)], "w2", {}, ["10.0.0.2:8080"]),
        ([endpoints(STARTING)], None, {"publishNotReadyAddresses": True}, ["10.0.0.1:8080"]),
        ([endpoints(READY), endpoints(LEAVING, port=81)], None, {}, ["10.0.0.1:8080", "10.0.0.1:81"]),
        (
            [endpoints(READY, name="metrics"), endpoints(READY, prefix="fd00::"), endpoints(READY, prefix="a.b")],
            None,
            {},
            [],
        ),
    ],
)
def test_endpoints_are_chosen_as_ovnkube_does(slices, node, spec, expected):
    web = service(**spec)
    assert list(backends(web, web.spec.ports[0], slices, 4, node)) == expected


def test_a_local_policy_holds_in_one_place():
    def choices(one, local):
        places = [(False, False), (True, False), (False, True), (True, True)]
        return [right_choices(one, "all", local, on_router=router, is_external=outer) for router, outer in places]

    every, own = ("all",), ("own",)
    assert choices(service(internalTrafficPolicy="Local"), "own") == [own, every, every, every]
    assert choices(service(externalTrafficPolicy="Local"), "own") == [every, every, every, own]
    assert choices(service("openshift-dns/dns-default"), "own") == [("own", "all"), every, every, every]
    fallback = {"traffic-policy.network.alpha.openshift.io/local-with-fallback": ""}
    assert choices(service(annotations=fallback, externalTrafficPolicy="Local"), "")[3] == ("", "all")
