"""The manifests as a site gets them: from a kustomization of its own, on top of a folder of daemonset/."""

import os
import subprocess
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml

from lab import programs
from lab.errors import LabError
from lab.programs.wheels import CHECKOUT

MANIFESTS = CHECKOUT / "daemonset"
# Each folder that the manual lets one apply, by its name.
INSTALLS = {"default": MANIFESTS} | {folder.name: folder for folder in sorted((MANIFESTS / "overlays").iterdir())}
COMPONENTS = sorted(folder.name for folder in (MANIFESTS / "components").iterdir())


def kustomize(folder: Path) -> str:
    result = subprocess.run([programs.find("kubectl"), "kustomize", folder], capture_output=True, text=True)
    if result.returncode != 0:
        raise LabError(result.stderr)
    return result.stdout


def for_site(install: Path, image: str, namespace: str = "nodeagent", components: Iterable[str] = ()) -> str:
    with TemporaryDirectory() as site:
        kustomization = {
            "namespace": namespace,
            "images": [_image_setting(image)],
            "resources": [os.path.relpath(install, site)],
            "components": [os.path.relpath(MANIFESTS / "components" / name, site) for name in components],
        }
        Path(site, "kustomization.yaml").write_text(yaml.safe_dump(kustomization))
        return kustomize(Path(site))


def _image_setting(image: str) -> dict[str, str]:
    """With neither a tag nor a digest, the image keeps the base's tag, which is the version."""
    named, _, digest = image.partition("@")
    registry, slash, last = named.rpartition("/")
    name, _, tag = last.partition(":")
    setting = {"name": "nodeagent", "newName": registry + slash + name, "newTag": tag, "digest": digest}
    return {key: value for key, value in setting.items() if value}
