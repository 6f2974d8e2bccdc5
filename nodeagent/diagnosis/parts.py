"""The parts of a node's network, and the forms of the entries in `causes.py`."""

from collections.abc import Callable
from enum import Flag, auto
from typing import NamedTuple

from nodeagent.model.reasons import Reason
from nodeagent.model.report import Observation, Subject
from nodeagent.model.snapshot import Snapshot


class Part(Flag):
    OVS = auto()  # its daemons
    DATAPATH = auto()
    KERNEL_TABLES = auto()  # room for one more connection or neighbour
    FLOWS = auto()  # br-int's
    CONTROLLER = auto()  # ovn-controller, at work
    BINDING = auto()  # of a logical port to this node
    PORT_SETUP = auto()  # the records and flows that a new pod's port waits for
    OVN_DATABASES = auto()
    OVNKUBE = auto()
    SYNC = auto()  # ovnkube's following of the API, which keeps OVN's records right
    BRIDGE = auto()  # the gateway bridge itself
    PATCH_PORT = auto()  # between OVN and that bridge
    UPLINK = auto()
    UNDERLAY = auto()  # the machine network
    FULL_SIZE = auto()  # its room for the largest packets
    TUNNELS = auto()  # this node's end of them
    API_ROUTE = auto()
    API = auto()
    # Each network has its own of these.
    SUBNET = auto()
    MP0_ADDRESS = auto()  # without which the kernel has no route by mp0
    MP0 = auto()  # the way between the host and OVN
    POD_ROUTES = auto()  # the host's
    FORWARDING = auto()
    MASQUERADE = auto()
    POD_PORT = auto()  # a pod's address, and its place on the node's switch
    LOAD_BALANCER = auto()
    EGRESS = auto()  # the gateway router's routes and SNAT
    OVERLAY = auto()  # the way to other nodes' pods


OF_EVERY_NETWORK = Part(Part.SUBNET.value - 1)

# Of the cause. Saved logs come with no snapshot.
Condition = Callable[[Observation, Snapshot | None], bool]


def always(cause: Observation, snapshot: Snapshot | None) -> bool:
    return True


class Breaks(NamedTuple):
    causes: tuple[Reason, ...]
    parts: Part
    when: Condition = always
    any_packet: bool = False  # it is a fault of the way, so it holds for other packets than the one that showed it


class Needs(NamedTuple):
    symptoms: tuple[Reason, ...]
    parts: Part
    where: Callable[[Snapshot], bool] | None = None  # only on such a node, so never in saved logs
    about: Callable[[Snapshot], Subject] | None = None  # what crosses these parts, if not the symptom's own subject


class Rule(NamedTuple):
    """An exception that goes through no part. `Breaks` and `Needs` are also turned into these."""

    causes: tuple[Reason, ...]
    symptoms: tuple[Reason, ...]
    when: Condition = always
    where: Callable[[Snapshot], bool] | None = None
    about: Callable[[Snapshot], Subject] | None = None
    any_packet: bool = False
    any_network: bool = False
    intended: bool = False  # the cause is no fault, so that as `info` it explains symptoms that are `info` too
