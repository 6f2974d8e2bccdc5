"""What the audits found: counts, and a bounded list of differences between records that must agree."""

from nodeagent.model.facts.fact import Value


class Difference(Value, frozen=True):
    reason: str  # plain text, so that any release can read it
    subject: str  # the pod, peer, router or object, as the summary names it
    problem: str  # follows the subject: "has no port in OVS"
    expected: str = ""
    actual: str = ""
    pods: tuple[str, ...] = ()  # namespace/name
    ports: tuple[str, ...] = ()
    peers: tuple[str, ...] = ()
    families: tuple[int, ...] = ()
    evidence: dict[str, str] = {}  # for the runbook's commands
    is_total: bool = False  # it cuts off all pods of its network
    network: str = ""  # if empty, the frame fills in the one that was audited
    pod_scheduled_at: float | None = None  # cluster's clock. A look that cannot wait leaves out a young pod
    # By which an archive dates it: UUIDs, and the tables or pods that may just have lost a row. Else all that was read.
    rows: tuple[str, ...] = ()

    @property
    def identity(self) -> tuple[str, ...]:
        """For as long as these stay the same, it is the same difference."""
        return self.reason, self.subject, self.problem, self.network


class Audited(Value, frozen=True):
    """One audit, over all networks."""

    compared: int = 0
    differences: tuple[Difference, ...] = ()  # those that have lasted, the worst first
    more: int = 0  # that have lasted too
    waiting: tuple[str, ...] = ()  # the reasons of those that are too new to count
    untried: dict[str, str] = {}  # some of the networks that were left out, each with why


class LearntMac(Value, frozen=True):
    """A `MAC_Binding` of the gateway router, for an API server or the next hop."""

    address: str
    mac: str
    working_mac: str  # by which the host reaches that address
    uuid: str
