"""podman on one of the lab's machines, and the images that the tests run."""

import subprocess
from contextlib import closing
from pathlib import Path

from lab import programs
from lab.deploy import released
from lab.deploy.cgroup import CONFINED, private_cgroup
from lab.host import Host
from lab.programs.base_system import ARCHIVE
from lab.programs.wheels import CHECKOUT
from nodeagent import __version__

# The name that the shipped files use. Nothing pulls it.
IMAGE = f"registry.example.com/nodeagent:{__version__}"
PAUSE_IMAGE = "localhost/pause:latest"
_BASE_IMAGE = "localhost/base:latest"
# The default limits are higher than a machine that is itself a container may set.
_CONTAINERS_CONF = """
[containers]
default_ulimits = ["nofile=1024:1024", "nproc=4096:4096"]
pids_limit = 0
keyring = false
[engine]
cgroup_manager = "cgroupfs"
events_logger = "none"
lock_type = "file"
conmon_path = ["{helpers}/conmon"]
helper_binaries_dir = ["/etc/containers"]
runtime = "runc"
[engine.runtimes]
runc = ["{helpers}/runc"]
[network]
network_backend = "netavark"
"""
_STORAGE_CONF = """
[storage]
driver = "overlay"
graphroot = "/var/lib/containers/storage"
runroot = "/run/containers/storage"
"""


def configure(host: Host, helpers: Path, root: str = "") -> None:
    """Set podman up to use the conmon and runc that are in `helpers`."""
    host.write(f"{root}/etc/containers/containers.conf", _CONTAINERS_CONF.format(helpers=helpers))
    host.write(f"{root}/etc/containers/storage.conf", _STORAGE_CONF)
    host.write(f"{root}/etc/containers/policy.json", '{"default": [{"type": "insecureAcceptAnything"}]}')
    # podman insists on finding it, though containers on the host's network never run it.
    host.path(f"{root}/etc/containers/netavark").symlink_to("/bin/false")


class Podman:
    """The machine needs a `private_cgroup`."""

    def __init__(self, host: Host) -> None:
        programs.require("containers")
        self._host = host
        configure(host, programs.folder("containers") / "bin")

    def run(self, *arguments: object, check: bool = True) -> subprocess.CompletedProcess[str]:
        return self._host.run(*CONFINED, "podman", *arguments, check=check, timeout=280)


def build_images(archive: Path) -> None:
    """Build the Containerfile, the last release and the kubelet's pause image, on a machine with no network."""
    programs.require("base-system", "wheels")
    with closing(Host("builder")) as host, private_cgroup(host):
        podman = Podman(host)
        like_ubi = ("--change=ENV PATH=/usr/sbin:/usr/bin", "--change=USER 1001")
        podman.run("import", *like_ubi, programs.folder("base-system") / ARCHIVE, _BASE_IMAGE)
        build = ("build", "--pull=never", "--network=host", "--layers=false")
        offline = ("--build-arg=PIP_NO_INDEX=1", "--build-arg=PIP_FIND_LINKS=/wheels")
        wheels = f"--volume={programs.folder('wheels')}:/wheels:ro"
        podman.run(*build, *offline, wheels, f"--build-arg=BASE={_BASE_IMAGE}", "--tag", IMAGE, CHECKOUT)
        host.write("/run/lab/pause/Containerfile", f'FROM {_BASE_IMAGE}\nENTRYPOINT ["sleep", "infinity"]\n')
        podman.run(*build, "--tag", PAUSE_IMAGE, "/run/lab/pause")
        # Its code on today's libraries, whose wheels are the only ones at hand.
        old_image, context = f"{released.REPOSITORY}:{released.TAG}", released.extract("nodeagent", archive.parent)
        (context / "Containerfile").write_text(f"FROM {IMAGE}\nCOPY . /released/nodeagent\nENV PYTHONPATH=/released\n")
        podman.run(*build, "--tag", old_image, context)
        podman.run("save", "--multi-image-archive", "--output", archive, IMAGE, PAUSE_IMAGE, old_image)
