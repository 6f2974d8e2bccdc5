"""What a node should be: its names and addresses."""

import uuid
from dataclasses import dataclass, replace

from lab.addresses import Address, Family, Network, derived_mac, host_port, nth_subnet
from lab.options import Options


@dataclass(frozen=True)
class Plan:
    options: Options
    index: int
    # A Node that was deleted and registered again has been given other subnets.
    recreated: bool = False

    def after_recreation(self) -> "Plan":
        return replace(self, recreated=True)

    @property
    def name(self) -> str:
        return f"w{self.index}"

    @property
    def old_layout(self) -> bool:
        return self.options.layout == "old"

    @property
    def local_gateway(self) -> bool:
        return self.options.gateway_mode == "local"

    @property
    def interconnect(self) -> bool:
        return not (self.old_layout or self.options.central_databases)

    @property
    def node_id(self) -> int:
        """Its place on the join switch and the transit switch."""
        return self.index + 2

    @property
    def families(self) -> tuple[Family, ...]:
        return self.options.ip_families

    @property
    def address(self) -> Address:
        return self.families[0].node(self.index)

    def address_cidr(self, family: Family) -> str:
        return f"{family.node(self.index)}/{family.machines.prefixlen}"

    @property
    def vip(self) -> str:
        return host_port(self.families[0].vip, 443)

    def subnet(self, family: Family) -> Network:
        first = family.first_new_subnet if self.recreated else family.first_subnet
        return nth_subnet(first, self.index, self.options.ipv4_prefix)

    @property
    def subnets(self) -> list[Network]:
        return [self.subnet(family) for family in self.families]

    @property
    def possible_subnets(self) -> list[Network]:
        """Those before and after a re-creation."""
        return [subnet for recreated in (False, True) for subnet in replace(self, recreated=recreated).subnets]

    @property
    def chassis_id(self) -> str:
        return str(uuid.uuid5(uuid.NAMESPACE_DNS, self.name))

    @property
    def management_port(self) -> str:
        return f"k8s-{self.name}"

    @property
    def gateway_router(self) -> str:
        return f"GR_{self.name}"

    @property
    def mp0_mac(self) -> str:
        return f"6e:4c:1b:00:00:{self.index:02x}" if self.old_layout else derived_mac(self.subnets[0][2])

    @property
    def router_mac(self) -> str:
        return derived_mac(self.subnets[0][1])

    @property
    def uplink_mac(self) -> str:
        return f"52:54:00:00:01:{self.index:02x}"

    @property
    def gateway_router_mac(self) -> str:
        return f"52:54:00:00:02:{self.index:02x}"
