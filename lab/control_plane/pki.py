"""The cluster's certificate authority, and kubeconfigs."""

import base64
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import yaml

from lab import programs


@dataclass(frozen=True)
class KeyPair:
    certificate: Path
    key: Path


class Authority:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.root = self._create("ca", "/CN=lab-ca", "-addext", "keyUsage=critical,keyCertSign")

    def issue(self, name: str, subject: str, alternative_names: str = "") -> KeyPair:
        """Sign a certificate for a server or client, with names such as `IP:192.0.2.10,DNS:w0`."""
        options = ["-CA", str(self.root.certificate), "-CAkey", str(self.root.key)]
        options += ["-addext", "basicConstraints=critical,CA:FALSE"]
        if alternative_names:
            # A real server's RSA chain fills more than one packet, which is how a wrong MTU stalls a handshake.
            options += ["-addext", f"subjectAltName={alternative_names}", "-addext", f"nsComment={'.' * 1500}"]
        return self._create(name, subject, *options)

    def kubeconfig(self, server: str, user: Mapping[str, str]) -> str:
        cluster = {"server": server, "certificate-authority-data": inline(self.root.certificate)}
        return yaml.safe_dump(
            {
                "apiVersion": "v1",
                "kind": "Config",
                "clusters": [{"name": "lab", "cluster": cluster}],
                "users": [{"name": "lab", "user": dict(user)}],
                "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "lab"}}],
                "current-context": "lab",
            }
        )

    def _create(self, name: str, subject: str, *options: str) -> KeyPair:
        pair = KeyPair(self._folder / f"{name}.crt", self._folder / f"{name}.key")
        command = [str(programs.find("openssl")), "req", "-x509", "-days", "30", "-subj", subject, *options]
        command += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes"]
        subprocess.run([*command, "-out", pair.certificate, "-keyout", pair.key], check=True, capture_output=True)
        return pair


def inline(path: Path) -> str:
    return base64.b64encode(path.read_bytes()).decode()
