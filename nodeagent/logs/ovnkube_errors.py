"""The errors that ovnkube logs and lives on with. Those that end it are in ovnkube.py."""

import re

from nodeagent.logs.entries import Harm, Persists
from nodeagent.logs.writers import OVNKUBE
from nodeagent.model.reasons import Reason as R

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
ALL = (
    Harm("logical-port-refused", R.PodPortNotBound, "",
         rf"(?:error while creating logical port |addLogicalPort failed for )(?P<namespace>{NAME})[_/](?P<pod>{NAME})"
         r".{0,4000}?(?P<error>constraint violation|referential integrity violation)",
         "OVN's northbound database refused the port of pod {pod}: {error}", subject="pod", writers=_OVNKUBE),
    *LASTING,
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
LASTING_MARKS = ("Failed to add flows", " violation")
MARKS = (*LASTING_MARKS, "logical port ", "on patch port", " on pod ", "to update pod ", "for subnet", "no subnets av")

BY_KIND = {harm.kind: harm for harm in ALL}
_PATTERNS = {harm.kind: re.compile(harm.pattern) for harm in ALL}
# At level I it logs whole objects, which hold whatever a user wrote.
_NOT_AN_ERROR = re.compile(r"\bI[01]\d{3} \d\d:\d\d:\d\d\.\d{6} ")


def look_up(line: str, harms: tuple[Harm, ...] = ALL) -> tuple[Harm, dict[str, str]] | None:
    for harm in harms:
        match = _PATTERNS[harm.kind].search(line)
        if match and not (harm in LASTING and _NOT_AN_ERROR.search(line, 0, 200)):
            return harm, {name: value for name, value in match.groupdict().items() if value}
    return None
