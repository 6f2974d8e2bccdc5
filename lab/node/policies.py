"""NetworkPolicies, as the port groups and ACLs that ovnkube makes of them."""

import zlib
from dataclasses import dataclass
from typing import Literal

from lab.addresses import Network
from lab.node.logical import Commands
from lab.node.ovn import Ovn
from lab.node.ovs import entries
from lab.node.plan import Plan
from lab.node.pod import Pod

_CONTROLLER = "default-network-controller"
_DENY, _ALLOW = 1000, 1001


@dataclass(frozen=True)
class Policy:
    """Isolates a pod in one direction. A pod may have one policy for each direction."""

    name: str
    pod: Pod
    direction: Literal["Ingress", "Egress"]
    allowed: Network | None = None

    @property
    def full_name(self) -> str:
        return f"{self.pod.namespace}:{self.name}"

    @property
    def own_group(self) -> dict[str, str]:
        return _owner("NetworkPolicy", self.full_name)

    @property
    def deny_group(self) -> dict[str, str]:
        """All of a namespace's policies share it."""
        return _owner("NetpolNamespace", self.pod.namespace, direction=self.direction)


def apply(ovn: Ovn, policy: Policy) -> None:
    (port,) = ovn.find("Logical_Switch_Port", f"name={policy.pod.logical_port}")
    commands = _admit_node(policy.pod.plan)
    for group, acls in ((policy.deny_group, _default_deny(policy)), (policy.own_group, _allowance(policy))):
        name = _group_name(group)
        if not ovn.find("Port_Group", f"name={name}"):
            commands += [["pg-add", name], ["set", "Port_Group", name, *entries("external_ids", group)], *acls]
        commands.append(["add", "Port_Group", name, "ports", port])
    ovn.nbctl(*commands)


def delete(ovn: Ovn, policy: Policy) -> None:
    """The namespace's default deny stays, without the pod."""
    (port,) = ovn.find("Logical_Switch_Port", f"name={policy.pod.logical_port}")
    ovn.nbctl(
        ["pg-del", _group_name(policy.own_group)],
        ["remove", "Port_Group", _group_name(policy.deny_group), "ports", port],
    )


def _admit_node(plan: Plan) -> Commands:
    """No policy keeps the kubelet's probes out."""
    commands: Commands = [["acl-del", plan.name]]
    for subnet in plan.subnets:
        owner = _owner("NetpolNode", plan.name, ip=str(subnet[2]))
        columns = ["direction=to-lport", f'match="ip{subnet.version}.src=={subnet[2]}"']
        commands += _acl(("Logical_Switch", plan.name), owner, _ALLOW, "allow-related", columns)
    return commands


def _default_deny(policy: Policy) -> Commands:
    namespace, group = policy.pod.namespace, _group_name(policy.deny_group)
    commands: Commands = []
    for kind, priority, action, more in (
        ("defaultDeny", _DENY, "drop", ""),
        ("arpAllow", _ALLOW, "allow", "arp || nd"),
    ):
        owner = _owner("NetpolNamespace", namespace, direction=policy.direction, type=kind)
        columns = _columns(policy, f"NP:{namespace}:{policy.direction}", group, more)
        commands += _acl(("Port_Group", group), owner, priority, action, columns)
    return commands


def _allowance(policy: Policy) -> Commands:
    if not policy.allowed:
        return []
    group = _group_name(policy.own_group)
    keys = {"gress-index": "0", "port-policy-protocol": "None", "ip-block-index": "-2"}
    owner = _owner("NetworkPolicy", policy.full_name, direction=policy.direction, **keys)
    block = f"ip{policy.allowed.version}.{'dst' if policy.direction == 'Egress' else 'src'} == {policy.allowed}"
    columns = _columns(policy, f"NP:{policy.full_name}:{policy.direction}:0", group, block)
    return _acl(("Port_Group", group), owner, _ALLOW, "allow-related", columns)


def _columns(policy: Policy, name: str, group: str, condition: str) -> list[str]:
    rest = f" && ({condition})" if condition else ""
    if policy.direction == "Ingress":
        return [f'name="{name}"', "direction=to-lport", f'match="outport == @{group}{rest}"']
    return [
        f'name="{name}"',
        "direction=from-lport",
        f'match="inport == @{group}{rest}"',
        "options:apply-after-lb=true",
    ]


def _acl(holder: tuple[str, str], owner: dict[str, str], priority: int, action: str, columns: list[str]) -> Commands:
    row = f"@{_group_name(owner)}"
    columns = [*columns, f"priority={priority}", f"action={action}", *entries("external_ids", owner)]
    return [[f"--id={row}", "create", "ACL", *columns], ["add", *holder, "acls", row]]


def _owner(kind: str, name: str, /, **keys: str) -> dict[str, str]:
    return keys | {
        "k8s.ovn.org/id": ":".join([_CONTROLLER, kind, name, *keys.values()]),
        "k8s.ovn.org/name": name,
        "k8s.ovn.org/owner-controller": _CONTROLLER,
        "k8s.ovn.org/owner-type": kind,
    }


def _group_name(owner: dict[str, str]) -> str:
    """Like ovnkube's, it is a hash that tells a reader nothing."""
    return f"a{zlib.crc32(owner['k8s.ovn.org/id'].encode())}"
