"""`python -m lab.isolate CMD...`: run a command with no network but loopback. All that it starts ends with it."""

import fcntl
import os
import shutil
import signal
import socket
import struct
import subprocess
import sys
from pathlib import Path

from lab import syscalls

# Once their modules are loaded, the kernel puts these unconnected tunnels in every new namespace.
_BUILT_IN_LINKS = {"lo", "tunl0", "sit0", "gre0", "gretap0", "erspan0", "ip_vti0", "ip6_vti0", "ip6tnl0", "ip6gre0"}
_SIOCSIFFLAGS = 0x8914
_IFF_UP = 1


def outside_links() -> list[str]:
    """The links of this network namespace that could lead out of it."""
    return [name for _, name in socket.if_nameindex() if name not in _BUILT_IN_LINKS]


def main(command: list[str]) -> int:
    if not command:
        sys.exit("usage: python -m lab.isolate COMMAND [ARGUMENT...]")
    if not shutil.which("mount"):
        sys.exit("lab: mount is missing. Install it.")
    try:
        _unshare()
    except OSError as error:
        sys.exit(f"lab: cannot make namespaces ({error.strerror}). Run as root, or allow unprivileged user namespaces.")
    first_process = os.fork()
    if first_process == 0:
        syscalls.die_with_parent()
        _furnish()
        return _run(command)
    return _wait_for(first_process)


def _unshare() -> None:
    user, group = os.geteuid(), os.getegid()
    if user != 0:
        syscalls.unshare(syscalls.CLONE_NEWUSER)
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"0 {user} 1")
        Path("/proc/self/gid_map").write_text(f"0 {group} 1")
    syscalls.unshare(syscalls.CLONE_NEWNET | syscalls.CLONE_NEWNS | syscalls.CLONE_NEWPID)


def _furnish() -> None:
    subprocess.run(["mount", "--make-rprivate", "/"], check=True)
    subprocess.run(["mount", "-n", "-t", "proc", "proc", "/proc"], check=True)
    # Sockets in /run, such as a real Open vSwitch's, would be a way out.
    subprocess.run(["mount", "-n", "-t", "tmpfs", "-o", "mode=755", "tmpfs", "/run"], check=True)
    with socket.socket() as handle:
        fcntl.ioctl(handle, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))


def _run(command: list[str]) -> int:
    try:
        child = subprocess.Popen(command)
    except OSError as error:
        print(f"lab: cannot run {command[0]}: {error.strerror}", file=sys.stderr)
        return 127
    return _wait_for(child.pid)


def _wait_for(child: int) -> int:
    """Reap every orphan until the child ends, and return its status as a shell would."""
    # The terminal sends its interrupt to the command too, which decides what it means.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, lambda number, _: os.kill(child, number))
    while True:
        pid, status = os.wait()
        if pid == child:
            code = os.waitstatus_to_exitcode(status)
            return code if code >= 0 else 128 - code


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
