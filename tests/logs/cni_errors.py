"""Errors of the CNI, in the words that the container runtime, Multus and ovnkube put around them."""

from nodeagent.logs.cni import CniFault as F

SANDBOX = "5f0c9e1a" * 8
UID = "0b1c2d3e-aaaa-4bbb-8ccc-0123456789ab"
REQUEST = f"[shop/cart-0 {SANDBOX} network default NAD default]"


def from_shim(error):
    return (
        f"rpc error: code = Unknown desc = failed to create pod network sandbox k8s_cart-0_shop_{UID}_0({SANDBOX}): "
        'error adding pod shop_cart-0 to CNI network "multus-cni-network": plugin type="multus-shim" '
        f'name="multus-cni-network" failed (add): CmdAdd (shim): {error}'
    )


def from_multus(error):
    return from_shim(
        f'CNI request failed with status 400: \'ContainerID:"{SANDBOX}" Netns:"/var/run/netns/{UID}" IfName:"eth0" '
        f'Args:"K8S_POD_NAMESPACE=shop;K8S_POD_NAME=cart-0;K8S_POD_INFRA_CONTAINER_ID={SANDBOX}" Path:"" ERRORED: '
        f"error configuring pod [shop/cart-0] networking: {error}': "
        f'StdinData: {{"binDir":"/var/lib/cni/bin","type":"ovn-k8s-cni-overlay","logFile":"{"x" * 700}"}}'
    )


def from_plugin(network, error):
    return from_multus(f'[shop/cart-0/{UID}:{network}]: error adding container to network "{network}": {error}')


def from_ovnkube(error):
    return from_plugin("ovn-kubernetes", f"CNI request failed with status 400: '{REQUEST} {REQUEST} {error}")


def _case(wrap, error, fault):
    return wrap(error), fault, error[-40:]


_REFUSED = 'failed to send CNI request: Post "http://dummy/{}": dial unix {}.sock: connect: connection refused'

# The message, its fault, and the words that a reader needs.
ERRORS = {
    "no annotation": _case(
        from_ovnkube, "failed to get pod annotation: timed out waiting for annotations", F.NO_ANNOTATION
    ),
    "pod unknown": _case(from_ovnkube, 'failed to get pod shop/cart-0: pod "cart-0" not found', F.POD_UNKNOWN),
    "port not bound": _case(
        from_ovnkube, "failed to configure pod interface: timed out waiting for OVS port binding", F.PORT_NOT_BOUND
    ),
    "ovnkube down": _case(
        lambda error: from_plugin("ovn-kubernetes", error), _REFUSED.format("", "ovn-cni-server"), F.SERVER_DOWN
    ),
    "ovnkube not started": _case(
        from_multus, f"Multus: [shop/cart-0/{UID}]: still waiting for readinessindicatorfile @ 10-ovn", F.SERVER_DOWN
    ),
    "veth": _case(from_ovnkube, "failed to configure pod interface: failed to make veth pair: file exists", F.OTHER),
    "long": _case(from_ovnkube, f"failed to run 'ovs-vsctl {'set x ' * 150}': signal: alarm clock", F.OTHER),
    "API timeout": _case(from_ovnkube, "failed to get pod for annotations: net/http: request canceled", F.OTHER),
    "Multus down": _case(from_shim, _REFUSED.format("cni", "multus"), F.MULTUS_DOWN),
    "Multus never answers": _case(from_shim, "timed out waiting for the condition", F.MULTUS_DOWN),
    "no attachment": _case(
        from_multus,
        f"Multus: [shop/cart-0/{UID}]: error loading k8s delegates: cannot find a network-attachment-definition (blue)",
        F.MULTUS_ERROR,
    ),
    "macvlan": _case(lambda error: from_plugin("blue", error), "Link not found", F.OTHER_PLUGIN),
}
