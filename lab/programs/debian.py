"""Programs from the machine's apt sources, unpacked instead of installed, so that no service starts."""

import os
import re
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from lab.errors import LabError

_PROGRAM_FOLDERS = ("bin", "sbin", "usr/bin", "usr/sbin", "usr/lib/openvswitch-switch")
# Private lists need no root. The hooks are cleared because they act on the machine.
_APT_CONFIG = """
Dir::State::Lists "{scratch}/lists";
Dir::Cache "{scratch}";
Acquire::Languages "none";
#clear APT::Update::Pre-Invoke;
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
"""
# An upgrade would have its present version in square brackets after the name.
_NEW_LIBRARY = re.compile(r"^Inst (lib\S+) \(", re.MULTILINE)
_LAUNCHER = """#!/bin/sh
root="${{0%/*}}/../root"
LD_LIBRARY_PATH="{libraries}" exec "$root/{program}" "$@"
"""


@dataclass(frozen=True)
class DebianPackages:
    names: tuple[str, ...]

    def unpack(self, folder: Path) -> None:
        if not (shutil.which("apt-get") and shutil.which("dpkg")):
            raise LabError("apt-get and dpkg are missing. The lab needs Debian 12 or a system like it.")
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            for archive in self._download(Path(scratch)):
                _run("dpkg", "-x", str(archive), str(folder / "root"), cwd=folder)
        _write_launchers(folder)

    def _download(self, scratch: Path) -> list[Path]:
        (scratch / "lists/partial").mkdir(parents=True)
        (scratch / "apt.conf").write_text(_APT_CONFIG.format(scratch=scratch))
        apt = ("apt-get", "-q", "-c", str(scratch / "apt.conf"))
        # One dead source among several is no reason to stop.
        update = subprocess.run([*apt, "update"], capture_output=True, text=True)
        try:
            plan = _run(*apt, "install", "--simulate", "--no-install-recommends", *self.names, cwd=scratch)
        except LabError as error:
            raise LabError(f"{error}\n{update.stderr.strip()}") from error
        _run(*apt, "download", *self.names, *self._beside(apt, plan, scratch), cwd=scratch)
        return sorted(scratch.glob("*.deb"))

    def _beside(self, apt: tuple[str, ...], plan: str, scratch: Path) -> list[str]:
        return _NEW_LIBRARY.findall(plan)


@dataclass(frozen=True)
class DebianKernel(DebianPackages):
    """A kernel with its modules, and the tools to load them."""

    names: tuple[str, ...] = ("linux-image-amd64", "busybox-static", "kmod")

    def unpack(self, folder: Path) -> None:
        super().unpack(folder)
        root = folder / "root"
        (modules,) = (root / "lib/modules").iterdir()
        for unneeded in ("sound", "drivers/gpu", "drivers/media", "drivers/net/wireless", "drivers/net/ethernet"):
            shutil.rmtree(modules / "kernel" / unneeded)
        subprocess.run(["depmod", "-b", root, modules.name], executable=root / "bin/kmod", check=True)

    def _beside(self, apt: tuple[str, ...], plan: str, scratch: Path) -> list[str]:
        """The first package only names the one with today's kernel."""
        depends = _run("apt-cache", *apt[1:], "depends", self.names[0], cwd=scratch)
        return re.findall(r"Depends: (linux-image-\S+)", depends)


def _write_launchers(folder: Path) -> None:
    """Each launcher sets the library path for its own program, so that nothing else loads these libraries."""
    root = folder / "root"
    library_folders = [*root.glob("lib/*-linux-*"), *root.glob("usr/lib/*-linux-*"), root / "usr/lib"]
    libraries = ":".join(f"$root/{path.relative_to(root)}" for path in library_folders)
    (folder / "bin").mkdir()
    for name in _PROGRAM_FOLDERS:
        for program in (root / name).glob("*"):
            if program.is_file() and os.access(program, os.X_OK):
                launcher = folder / "bin" / program.name
                launcher.write_text(_LAUNCHER.format(libraries=libraries, program=program.relative_to(root)))
                launcher.chmod(0o755)


def _run(*command: str, cwd: Path) -> str:
    result = subprocess.run(command, cwd=cwd, capture_output=True, text=True, env={**os.environ, "LC_ALL": "C"})
    if result.returncode != 0:
        raise LabError(f"{command[0]} failed: {result.stderr.strip()}")
    return result.stdout
