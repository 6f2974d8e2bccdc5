"""Which container runs each program of the node's network, and what its status says."""

from typing import Literal, NamedTuple

from msgspec.structs import replace

from nodeagent.checks.outcomes import current
from nodeagent.model.facts import Container, NetworkPod, Run
from nodeagent.model.facts.ovnkube import IPSEC_APP, MULTUS_APP, OVNKUBE_MASTER_APP, OVNKUBE_NODE_APPS
from nodeagent.model.snapshot import Snapshot
from nodeagent.model.text import counted, duration

REPLACEMENT_TAKES = 300.0  # at most, from a pod's deletion or creation until its containers run
BOOT_TAKES = 300.0
SHORT_RUN = 600.0  # after a longer one, the kubelet too forgets that a container has crashed
# The kubelet restarts a container at once the first time, and from the second time in a row after 10 s or more.
LEAST_BACK_OFF = 10.0
OUTLIVED_BY = 30.0  # a start that has lasted this much longer than the last one has left the crash loop


class Program(NamedTuple):
    name: str
    containers: tuple[str, ...]  # OpenShift's name first
    start_takes: float = 120.0  # at most, from its container's start until it answers


OVNKUBE = Program("ovnkube", ("ovnkube-controller", "ovnkube-node", "ovnkube-master"), start_takes=300.0)
NORTHD = Program("ovn-northd", ("northd", "ovn-northd"))
NORTHBOUND = Program("The northbound database", ("nbdb", "nb-ovsdb"))
SOUTHBOUND = Program("The southbound database", ("sbdb", "sb-ovsdb"))
CONTROLLER = Program("ovn-controller", ("ovn-controller",))
MULTUS = Program("Multus", ("kube-multus",))
IPSEC = Program("The IPsec pod", ("ovn-ipsec",))
_OWN_APPS = {MULTUS: MULTUS_APP, IPSEC: IPSEC_APP}


class Home(NamedTuple):
    pod: NetworkPod
    container: Container


class State(NamedTuple):
    # `starting`: it has run for too short a time to be blamed for silence. `absent`: its pod is gone or never started.
    # `hung`: its start cannot end.
    name: Literal["starting", "restarting", "absent", "crash-looping", "dead", "frozen", "hung", "unwritable"]
    words: str  # they follow the program's name

    @property
    def is_planned(self) -> bool:
        return self.name in ("starting", "restarting")


def home_of(snapshot: Snapshot, program: Program) -> Home | None:
    """As last seen."""
    pods = snapshot.facts.pods.value.network if snapshot.facts.pods.value else ()
    apps: tuple[str, ...] = (_OWN_APPS[program],) if program in _OWN_APPS else OVNKUBE_NODE_APPS
    if program not in _OWN_APPS and not _find(pods, OVNKUBE_NODE_APPS, OVNKUBE):
        apps = (*apps, OVNKUBE_MASTER_APP)
    return _find(pods, apps, program)


def _find(pods: tuple[NetworkPod, ...], apps: tuple[str, ...], program: Program) -> Home | None:
    homes = [
        Home(pod, one) for pod in pods if pod.app in apps for one in pod.containers if one.name in program.containers
    ]
    return max(homes, key=lambda home: (home.pod.deleted_at is None, home.pod.started_at), default=None)


def current_home(snapshot: Snapshot, program: Program) -> Home | None:
    """Its times are by the present clock."""
    home = home_of(snapshot, program) if current(snapshot.facts.pods) else None
    if home is None or not snapshot.clock_steps:
        return home
    (pod, container), corrected = home, snapshot.by_present_clock
    runs = tuple(
        replace(run, started_at=corrected(run.started_at), finished_at=corrected(run.finished_at))
        for run in container.runs
    )
    return Home(
        replace(pod, started_at=corrected(pod.started_at)),
        replace(container, running_since=container.running_since and corrected(container.running_since), runs=runs),
    )


def container_state(snapshot: Snapshot, program: Program) -> State | None:
    """None where the container has run steadily, or its status is not known."""
    home = current_home(snapshot, program)
    if home is None:
        return None
    pod, container = home
    if pod.deleted_at is not None:
        gone_for = snapshot.cluster_time - pod.deleted_at
        if gone_for < REPLACEMENT_TAKES:
            return State("restarting", f"is restarting: its pod {pod.name} is being replaced")
        return State("absent", f"has no pod: {pod.name} was deleted {duration(gone_for)} ago, and none has replaced it")
    if _is_crash_looping(container, snapshot):
        history = f"{counted(container.restarts, 'restart')}{_last_exit(container)}"
        return State("crash-looping", f"is crash-looping ({history})")
    if container.running_since is not None:
        is_young = abs(snapshot.time - container.running_since) < program.start_takes
        return State("starting", "is starting") if is_young else None
    idle_since = container.runs[0].finished_at if container.runs else pod.started_at
    idle_for = snapshot.time - max(idle_since, snapshot.booted_at or 0)
    why = f" ({container.waiting})" if container.waiting else ""
    if abs(idle_for) < REPLACEMENT_TAKES + snapshot.collection_took:
        return State("restarting", f"is restarting: its container has yet to start{why}")
    return State("dead" if container.runs else "absent", f"has not run for {duration(abs(idle_for))}{why}")


def _is_crash_looping(container: Container, snapshot: Snapshot) -> bool:
    """In each phase of the loop. The count of restarts is no sign, since every reboot adds to it."""
    if container.waiting == "CrashLoopBackOff":
        return True
    # By its start, since the runtime may date the end of a run that a reboot cut short after the boot.
    short = [run for run in container.runs if _lasted(run) < SHORT_RUN and run.started_at >= (snapshot.booted_at or 0)]
    if container.running_since is None:
        return len(short) == 2
    if not short:
        return False
    was_held_back = container.running_since - short[0].finished_at >= LEAST_BACK_OFF
    return was_held_back and abs(snapshot.time - container.running_since) < _lasted(short[0]) + OUTLIVED_BY


def _lasted(run: Run) -> float:
    return run.finished_at - run.started_at


def _last_exit(container: Container) -> str:
    if not container.runs:
        return ""
    run = container.runs[0]
    how = "was killed for lack of memory" if run.reason == "OOMKilled" else f"exited with status {run.exit_code}"
    return f"; it last {how} after {duration(max(_lasted(run), 1))}"
