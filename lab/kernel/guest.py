"""Boots Debian's kernel in qemu, on this machine's own files, and runs one command there."""

import compileall
import os
import platform
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from lab import programs
from lab.errors import LabError
from lab.kernel import FIRST_NETWORK, MARK

_TREE = Path(__file__).parents[2]
# The guest caches what it reads, so it gets a copy of these that no editor can change under it.
_SOURCES = ("nodeagent", "lab", "tests", "benchmarks")
_BOOT_MODULES = ("virtio_pci", "virtio_console", "9pnet_virtio", "9p", "overlay")
_PASSED_ON = ("CI", "HOME", "PATH", "TERM", "XDG_CACHE_HOME")
# The guest's clock counts instructions, so a slow or busy machine makes no probe time out.
_EMULATED = ("-accel", "tcg", "-icount", "shift=0,sleep=on", "-cpu", "Nehalem", "-smp", "1")
_VIRTUALISED = ("-accel", "kvm", "-cpu", "host", "-smp", "2")

_FIRST_STAGE = """#!/busybox sh
set -e
for module in {modules}; do /busybox insmod /$module; done
/busybox mkdir /machine /changes /new
/busybox mount -t 9p -o ro,trans=virtio,version=9p2000.L,cache=loose,msize=512000 machine /machine
/busybox mount -t tmpfs tmpfs /changes
/busybox mkdir /changes/upper /changes/work
/busybox mount -t overlay -o lowerdir=/machine,upperdir=/changes/upper,workdir=/changes/work overlay /new
/busybox mount -t 9p -o trans=virtio,version=9p2000.L results /new{scratch}/results
exec /busybox switch_root /new /bin/sh {scratch}/second-stage
"""
_SECOND_STAGE = """set -e
export {environment}
mount -n -t proc proc /proc
mount -n -t sysfs sysfs /sys
mount -n -t devtmpfs devtmpfs /dev
mkdir -p /dev/pts /lib/modules
mount -n -t devpts devpts /dev/pts
ln -s /proc/self/fd /dev/fd
mount -n -t cgroup2 cgroup2 /sys/fs/cgroup
echo +memory > /sys/fs/cgroup/cgroup.subtree_control
mount -n --bind {kernel}/lib/modules /lib/modules
ln -s {kernel}/bin/kmod /modprobe
echo /modprobe > /proc/sys/kernel/modprobe
/modprobe -a openvswitch vport-geneve veth bridge tun nf_tables
touch {first_network}
mount -n --bind /proc/self/ns/net {first_network}
for source in {sources}; do mount -n --bind {scratch}/$source {tree}/$source; done
cd {tree}
stty -F /dev/hvc0 cols {size.columns} rows {size.lines}
set +e
setsid --ctty --wait {command} <>/dev/hvc0 >&0 2>&0
echo $? > {scratch}/results/status
exec {kernel}/bin/busybox poweroff -f
"""


def run_in_guest(command: Sequence[str], *, kvm: bool) -> int:
    """Returns the command's exit status. The command has the terminal."""
    if platform.machine() != "x86_64":
        raise LabError("The guest runs this machine's own programs, and needs them to be for x86-64.")
    programs.require("qemu", "kernel")
    with tempfile.TemporaryDirectory(prefix="nodeagent-guest-") as name:
        scratch = Path(name)
        _prepare(scratch, command)
        modules = {"QEMU_MODULE_DIR": str(programs.folder("qemu") / "root/usr/lib/x86_64-linux-gnu/qemu")}
        subprocess.run(_qemu(scratch, kvm), env={**os.environ, **modules})
        status, console = scratch / "results/status", scratch / "console"
        if not status.exists():
            said = console.read_text(errors="replace")[-4000:] if console.exists() else ""
            raise LabError(f"The guest ended before its command did. Its console ends with:\n{said}")
        return int(status.read_text())


def _prepare(scratch: Path, command: Sequence[str]) -> None:
    kernel = programs.folder("kernel") / "root"
    (scratch / "results").mkdir()
    for source in _SOURCES:
        compileall.compile_dir(_TREE / source, quiet=2)  # the guest would take a minute
        shutil.copytree(_TREE / source, scratch / source)
    environment = {MARK: "1", "LANG": "C.UTF-8"} | {name: os.environ[name] for name in _PASSED_ON if name in os.environ}
    (scratch / "second-stage").write_text(
        _SECOND_STAGE.format(
            environment=shlex.join(f"{name}={value}" for name, value in environment.items()),
            kernel=shlex.quote(str(kernel)),
            scratch=shlex.quote(str(scratch)),
            tree=shlex.quote(str(_TREE)),
            sources=" ".join(_SOURCES),
            first_network=FIRST_NETWORK,
            size=shutil.get_terminal_size(),
            command=shlex.join([sys.executable, "-m", "lab.isolate", *command]),
        )
    )
    _write_initramfs(scratch, kernel)


def _write_initramfs(scratch: Path, kernel: Path) -> None:
    folder = scratch / "initramfs"
    folder.mkdir()
    (release,) = (kernel / "lib/modules").iterdir()
    listing = ["modprobe", "--dirname", str(kernel), "--set-version", release.name, "--show-depends", "--all"]
    plan = subprocess.check_output([*listing, *_BOOT_MODULES], executable=kernel / "bin/kmod", text=True)
    modules = dict.fromkeys(Path(line.split()[1]) for line in plan.splitlines() if line.startswith("insmod"))
    for file in (*modules, kernel / "bin/busybox"):
        shutil.copy(file, folder)
    names = " ".join(module.name for module in modules)
    (folder / "init").write_text(_FIRST_STAGE.format(modules=names, scratch=shlex.quote(str(scratch))))
    (folder / "init").chmod(0o755)
    pack = "./busybox find . | ./busybox cpio -o -H newc > ../initramfs.cpio"
    subprocess.run(pack, shell=True, cwd=folder, check=True, capture_output=True)


def _qemu(scratch: Path, kvm: bool) -> list[str]:
    firmware = programs.folder("qemu") / "root/usr/share"
    (image,) = (programs.folder("kernel") / "root/boot").glob("vmlinuz-*")
    shared = "local,security_model=none,multidevs=remap"
    return [
        str(programs.find("qemu-system-x86_64")),
        *("-nodefaults", "-nic", "none", "-display", "none", "-no-reboot", "-m", "5G"),
        *(_VIRTUALISED if kvm else _EMULATED),
        *("-L", f"{firmware}/qemu", "-L", f"{firmware}/seabios"),
        *("-kernel", str(image), "-initrd", f"{scratch}/initramfs.cpio"),
        *("-append", "console=ttyS0 quiet panic=-1 oops=panic mitigations=off cryptomgr.notests"),
        *("-serial", f"file:{scratch}/console"),
        *("-chardev", "stdio,id=terminal,signal=off", "-device", "virtio-serial"),
        *("-device", "virtconsole,chardev=terminal"),
        *("-virtfs", f"{shared},path=/,mount_tag=machine,readonly=on"),
        *("-virtfs", f"{shared},path={scratch}/results,mount_tag=results"),
    ]
