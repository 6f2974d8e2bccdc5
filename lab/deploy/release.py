"""`make release`: the wheel, the manifests for one site, a bill of materials, and their checksums."""

import hashlib
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import click

from lab.deploy.kustomize import INSTALLS, for_site
from lab.deploy.podman import IMAGE
from lab.programs.wheels import CHECKOUT
from nodeagent import __version__

_MONITORING = ("alerts.yaml", "dashboard.json", "openshift-dashboard.yaml")


def bill_of_materials() -> str:
    """CycloneDX, of the libraries that the image holds. It has no time in it, so one commit always gives one file."""

    def package(name: str, version: str) -> dict[str, str]:
        return {"type": "library", "name": name, "version": version, "purl": f"pkg:pypi/{name}@{version}"}

    pins = re.findall(r"^([\w.-]+)==(\S+)", (CHECKOUT / "requirements.txt").read_text(), re.MULTILINE)
    document = {
        "bomFormat": "CycloneDX",
        "specVersion": "1.5",
        "version": 1,
        # With no purl, which would say that it comes from PyPI.
        "metadata": {"component": {"type": "application", "name": "nodeagent", "version": __version__}},
        "components": [package(name, version) for name, version in pins],
    }
    return json.dumps(document, indent=2) + "\n"


@click.command()
@click.option("--image", default=IMAGE)
@click.option("--namespace", default="nodeagent")
@click.option("--into", type=Path, default=CHECKOUT / "dist", help="Where to make the release's folder.")
def release(image: str, namespace: str, into: Path) -> None:
    if not re.fullmatch(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?", namespace):
        raise click.UsageError(f"{namespace!r} is not the name of a namespace.")
    if not re.fullmatch(r"[\w.-]+(:\d+)?(/[\w.-]+)+(:[\w.-]+)?(@sha256:[0-9a-f]{64})?", image):
        raise click.UsageError(f"{image!r} is not of the form REGISTRY/NAME[:TAG][@DIGEST].")
    folder = into / f"nodeagent-{__version__}"
    shutil.rmtree(folder, ignore_errors=True)
    build = [sys.executable, "-m", "build", "--no-isolation", "--wheel", f"--outdir={folder}", str(CHECKOUT)]
    subprocess.run(build, check=True, stdout=subprocess.DEVNULL)
    for name, install in INSTALLS.items():
        (folder / f"install-{name}.yaml").write_text(for_site(install, image, namespace))
    for name in _MONITORING:
        shutil.copy(CHECKOUT / "monitoring" / name, folder)
    (folder / "sbom.cdx.json").write_text(bill_of_materials())
    sums = [f"{hashlib.sha256(file.read_bytes()).hexdigest()}  {file.name}\n" for file in sorted(folder.iterdir())]
    (folder / "SHA256SUMS").write_text("".join(sums))
    click.echo(folder)


if __name__ == "__main__":
    release()
