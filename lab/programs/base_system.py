"""A small Debian as one archive: the base of the test image, and the machine that systemd boots."""

import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from lab.errors import LabError

ARCHIVE = "root.tar"
_UNNEEDED = ("./var/cache/apt/*", "./var/lib/apt/lists/*", "./usr/share/doc/*", "./usr/share/locale/*", "./dev/*")


@dataclass(frozen=True)
class BaseSystem:
    suite: str
    packages: tuple[str, ...]

    def unpack(self, folder: Path) -> None:
        if os.geteuid() != 0 or not shutil.which("debootstrap"):
            raise LabError("Making the base system needs root and debootstrap.")
        root = folder / "root"
        # In namespaces of its own, no mount or process of debootstrap's outlives it.
        contained = ["unshare", "--mount", "--pid", "--fork", "--mount-proc"]
        options = ["--variant=minbase", f"--include={','.join(self.packages)}"]
        result = subprocess.run([*contained, "debootstrap", *options, self.suite, root], capture_output=True, text=True)
        if result.returncode != 0:
            raise LabError(f"debootstrap failed: {(result.stdout + result.stderr)[-1000:]}")
        excluded = [f"--exclude={pattern}" for pattern in _UNNEEDED]
        subprocess.run(["tar", "-cf", folder / ARCHIVE, "-C", root, *excluded, "."], check=True)
        shutil.rmtree(root)
