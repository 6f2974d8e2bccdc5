"""The errors that ovnkube logs and lives on with. Those that end it are in ovnkube.py."""

import re

from nodeagent.logs.entries import Harm, Persists
from nodeagent.logs.writers import OVNKUBE
from nodeagent.model.reasons import Reason as R
from nodeagent.model.tenants import NO_PRIMARY_NETWORK

NAME = r"[a-z0-9](?:[a-z0-9.-]{0,251}[a-z0-9])?"
_POD = rf"(?:(?P<namespace>{NAME})/)?(?P<pod>{NAME})"
# The pod is gone, or another writer came first and it tries again. The API calls a failed JSON patch a bad request.
_RETRIED = r"(?!.{0,800}(?:not found|has been modified|an error in our request|already completed))"
_OVNKUBE = (OVNKUBE,)
_LASTS = Persists(lines=3, seconds=60)

# fmt: off
# Nothing else on a node shows these, so the agent reports them too. A restart of OVS causes a line or two.
LASTING = (
    Harm("flows-not-added", R.OVSFlowRejected, "", r"Failed to add flows, error: (?P<error>.{1,300})",
         "ovnkube cannot write the gateway bridge's flows: {error}",
         persists=_LASTS, writers=_OVNKUBE, evidence={"daemon": OVNKUBE}, quiet=120),
    Harm("northbound-refused", R.OVSFlowRejected, "",
         r"(?P<error>constraint violation|referential integrity violation)(?=.{0,1000}(?:[Tt]able|rows))"
         r"(?:.{0,200}?(?:in|[Tt]able) \W{0,4}(?P<table>[A-Z]\w{1,60}))?",
         "OVN's northbound database refuses a change by ovnkube: {error}",
         subject="table", persists=_LASTS, writers=_OVNKUBE, evidence={"daemon": OVNKUBE}, quiet=180),
)
# Not an API that cannot be reached, which is nobody's refusal. Each watch is tried again within a minute.
UNAUTHORIZED = Harm("api-unauthorized", R.OVNKubeOutOfSync, "",
                    r"Failed to watch.{0,200}?(?P<error>(?:failed to list \S{1,80}: )?"
                    r"(?:Unauthorized|the server has asked for the client to provide credentials))",
                    'The API refuses the credentials of ovnkube, if this is its log: "{error}"', "critical",
                    persists=_LASTS, writers=_OVNKUBE, quiet=75)
FORBIDDEN = Harm("api-forbidden", R.OVNKubeOutOfSync, "",
                 r'Failed to watch.{0,200}?(?P<error>[\w.-]{1,100} is forbidden: User \W{0,4}system:\S{0,100}ovn'
                 r".{0,300}?cannot (?:list|watch))", 'The API does not let ovnkube follow some objects: "{error}"',
                 persists=_LASTS, writers=_OVNKUBE, quiet=75)
# After 15 tries it leaves an object until that next changes. These two lines of one object are up to 30 s apart.
_OBJECT = r"(?P<object>\*?\w{1,40}\.\w{1,60} [\w./-]{1,320})"
_LAST_TRY = rf"failed final attempt for {_OBJECT}: error: "
_USERS_OWN = r"\*?\w{1,40}\.(?:EgressFirewall|EgressQoS|MultiNetworkPolicy)"
# The object is gone, its author got it wrong, or it waits for another node. "object not found" is OVN's.
_NO_FAULT = (r'.{0,1000}?(?:[Ii]nvalid(?! argument)|pars(?:e|ing)\b|unmarshal|validat|(?:un|not )supported'
             r'|(?:"|annotation) not found|not find .{0,40}annotation)')
EXCUSED = Harm("object-excused", R.OVNKubeOutOfSync, "",
               rf"(?:(?<=etry delete )|(?=failed final attempt for {_USERS_OWN})|(?=failed final attempt {_NO_FAULT}))"
               rf"{_LAST_TRY}(?P<error>.{{1,300}})",
               'ovnkube gave up on {object}, which is gone, invalid or not ready: "{error}"', "info",
               subject="object", writers=_OVNKUBE)
LAST_TRY = Harm("last-try-failed", R.OVNKubeOutOfSync, "", rf"{_LAST_TRY}(?P<error>.{{1,300}})",
                'ovnkube has given up on {object}: "{error}"', subject="object", writers=_OVNKUBE)
DROPPED = Harm("object-dropped", R.OVNKubeOutOfSync, "",
               rf"[Dd]ropping retry entry for (?!{_USERS_OWN}){_OBJECT}: (?P<error>.{{1,300}})",
               'ovnkube has given up on {object}: "{error}"', subject="object", writers=_OVNKUBE)
GIVEN_UP = (
    LAST_TRY, DROPPED,
    Harm("object-dequeued", R.OVNKubeOutOfSync, "",
         r'(?:Dropping|: dropping) (?P<object>(?:service |Egress IP )?"?[\w./:-]{1,320}"?) out of the queue'
         rf"(?: for network=\S{{1,320}})?: (?!{_NO_FAULT})(?P<error>.{{1,300}})",
         'ovnkube has given up on {object}: "{error}"', subject="object", writers=_OVNKUBE),
)
GIVEN_UP_KINDS = tuple(harm.kind for harm in GIVEN_UP)
# At its usual level it logs no other success, and nothing when a Service changes.
_TAKEN_UP = re.compile(rf"\.go:\d+\] (?:(?:\S{{1,200}}: )?[Rr]etry successful for {_OBJECT} after "
                       r"|(?:Adding|Deleting) network policy (?P<policy>[\w./-]{1,320}))")
TAKEN_UP_MARKS = ("etry successful for ", "ing network policy ")
OUT_OF_SYNC = (UNAUTHORIZED, FORBIDDEN, EXCUSED, *GIVEN_UP)
FOLLOWED = (*LASTING, *OUT_OF_SYNC)
# Its further tries are at level I. They end after some ten minutes, and the namespace's pods wait on.
NO_TENANT_NETWORK = Harm("no-tenant-network", R.PodAnnotationMissing, "",
                         rf'(?P<error>{NO_PRIMARY_NETWORK} \\{{0,7}}"(?P<namespace>{NAME})\\{{0,7}}")',
                         "Namespace {namespace} has no valid primary user-defined network, so its pods wait. "
                         "That is no fault of a node", "info", subject="namespace", writers=_OVNKUBE)
ALL = (
    Harm("logical-port-refused", R.PodPortNotBound, "",
         rf"(?:error while creating logical port |addLogicalPort failed for )(?P<namespace>{NAME})[_/](?P<pod>{NAME})"
         r".{0,4000}?(?P<error>constraint violation|referential integrity violation)",
         "OVN's northbound database refused the port of pod {pod}: {error}", subject="pod", writers=_OVNKUBE),
    *FOLLOWED,
    NO_TENANT_NETWORK,
    Harm("patch-port-missing", R.OVSPortFailed, "",
         r"[Ff]ailed while waiting on patch port \W{0,4}(?P<port>[\w.-]{1,300})",
         "ovnkube timed out waiting for ovn-controller to create port {port}", subject="port", writers=_OVNKUBE),
    Harm("annotation-write-failed", R.PodAnnotationMissing, "",
         r"(?:(?:ailed to (?:set|update)|rror in (?:setting|patching)) annotations? on pod "
         rf"|failed to update pod (?=\S{{1,63}}/\S{{1,253}}: )){_RETRIED}(?:{_POD})?",
         "OVN-Kubernetes could not write the network annotation of pod {pod}", subject="pod", writers=_OVNKUBE),
    Harm("subnet-awaited", R.NodeSubnetMissing, "",
         rf"aiting for node (?P<node>{NAME}) to start, no annotation found on node for subnet",
         "ovnkube-node waited for a subnet for node {node}", subject="node",
         persists=Persists(lines=3, seconds=300, at_end_of_log="info"), writers=_OVNKUBE),
    Harm("subnets-exhausted", R.NodeSubnetMissing, "", r"no subnets available",
         "The cluster network has no subnet left for a new node", writers=_OVNKUBE),
)
# fmt: on

# Every line that a pattern matches has one of these.
FOLLOWED_MARKS = ("Failed to add flows", " violation", "Failed to watch", " final attempt ", "ropping ")
MARKS = (
    *FOLLOWED_MARKS,
    *(
        NO_PRIMARY_NETWORK,
        "logical port ",
        "on patch port",
        " on pod ",
        "to update pod ",
        "for subnet",
        "no subnets av",
    ),
)

BY_KIND = {harm.kind: harm for harm in ALL}
_PATTERNS = {harm.kind: re.compile(harm.pattern) for harm in ALL}
# At level I it logs whole objects, which hold whatever a user wrote.
_NOT_AN_ERROR = re.compile(r"\bI[01]\d{3} \d\d:\d\d:\d\d\.\d{6} ")


def look_up(line: str, harms: tuple[Harm, ...] = ALL) -> tuple[Harm, dict[str, str]] | None:
    for harm in harms:
        match = _PATTERNS[harm.kind].search(line)
        if match and not (harm in FOLLOWED and _NOT_AN_ERROR.search(line, 0, 200)):
            return harm, {name: value for name, value in match.groupdict().items() if value}
    return None


def taken_up(line: str) -> str | None:
    """The object that ovnkube works on again, as the lines of GIVEN_UP name it."""
    match = _TAKEN_UP.search(line, 0, 800)
    return match and (match["object"] or f"*v1.NetworkPolicy {match['policy']}")
