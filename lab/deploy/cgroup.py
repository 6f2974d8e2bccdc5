"""A control group for one of the lab's machines, so that its container runtimes cannot touch the real machine's."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager

from lab.host import Host
from lab.waiting import wait_until

# A prefix for commands that manage control groups: to them, the machine's own group is the root.
CONFINED = ("sh", "-c", 'echo $$ > /sys/fs/cgroup/cgroup.procs && exec unshare --cgroup "$@"', "-")
_CALLERS_GROUP = "/run/lab/cgroup"


@contextmanager
def private_cgroup(host: Host) -> Iterator[None]:
    """Mount a new group at /sys/fs/cgroup. On the way out, end every process in it and remove it."""
    group = f"{_CALLERS_GROUP}/nodeagent-lab-{secrets.token_hex(4)}"
    host.run("mkdir", "-p", _CALLERS_GROUP)
    # From the first cgroup namespace, a mount would reset the options of the real machine's.
    host.run("unshare", "--cgroup", "mount", "-t", "cgroup2", "none", _CALLERS_GROUP)
    # The inner group has no controllers on any machine, so no limit is enforced and no runtime trips over one.
    host.run("mkdir", "-p", f"{group}/machine")
    try:
        host.run("mount", "--bind", f"{group}/machine", "/sys/fs/cgroup")
        yield
    finally:
        host.path(f"{group}/cgroup.kill").write_text("1")
        wait_until(lambda: "populated 0" in host.path(f"{group}/cgroup.events").read_text(), "the containers to end")
        host.run("find", group, "-depth", "-type", "d", "-exec", "rmdir", "{}", "+")
