"""Reads kubeconfig files as kubectl does."""

import base64
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import msgspec

from nodeagent.kube.credentials import Credentials, read_file, read_token
from nodeagent.kube.errors import BadCredentials
from nodeagent.kube.server import Server
from nodeagent.model.text import printable
from nodeagent.settings import under_root


class _Cluster(msgspec.Struct, rename="kebab"):
    server: str = ""
    tls_server_name: str | None = None
    certificate_authority: str | None = None
    certificate_authority_data: str | None = None
    insecure_skip_tls_verify: bool = False
    proxy_url: str | None = None


class _User(msgspec.Struct, rename="kebab"):
    token: str | None = None
    token_file: str | None = msgspec.field(default=None, name="tokenFile")
    client_certificate: str | None = None
    client_certificate_data: str | None = None
    client_key: str | None = None
    client_key_data: str | None = None
    exec: dict[str, Any] | None = None
    auth_provider: object = None
    username: str | None = None


class _Context(msgspec.Struct):
    cluster: str = ""
    user: str = ""


class _Entry(msgspec.Struct):
    name: str
    cluster: _Cluster = msgspec.field(default_factory=_Cluster)
    user: _User | None = None
    context: _Context = msgspec.field(default_factory=_Context)


class _Config(msgspec.Struct, rename="kebab"):
    current_context: str | None = None
    clusters: list[_Entry] | None = None
    users: list[_Entry] | None = None
    contexts: list[_Entry] | None = None


@dataclass(frozen=True)
class _File:
    path: Path
    root: Path
    config: _Config

    def locate(self, named: str) -> Path:
        return under_root(self.root, str(self.path.parent / named))

    def material(self, field: str, inline: str | None, named: str | None) -> bytes:
        if not inline:
            return read_file(self.locate(named)) if named else b""
        try:
            return base64.b64decode("".join(inline.split()), validate=True)
        except ValueError:
            raise ValueError(f"{field}-data is not base64") from None


def load_kubeconfig(paths: Sequence[Path], root: Path = Path("/"), context: str | None = None) -> Credentials:
    """Of several files, the first to define a name wins. `root` prefixes the paths, and the paths inside the files."""
    origin = printable(", ".join(str(under_root(root, str(path))) for path in paths))
    try:
        files = [_File(path, root, _parse(read_file(under_root(root, str(path))))) for path in paths]
        return _credentials(origin, files, context)
    except ValueError as error:
        raise BadCredentials(f"{origin} is not a usable kubeconfig: {printable(str(error))}") from None


@lru_cache(maxsize=8)
def _parse(content: bytes) -> _Config:
    import yaml  # a daemon with only a service account never needs it

    try:
        return msgspec.convert(next(yaml.safe_load_all(content), None) or {}, _Config)
    except yaml.MarkedYAMLError as error:
        # The error's own text quotes the line, which may hold a secret.
        raise ValueError(f"bad YAML at line {error.problem_mark.line + 1 if error.problem_mark else 1}") from None
    except msgspec.ValidationError as error:
        raise ValueError(str(error)) from None
    except Exception:  # a tag such as !!bool on the wrong text raises whatever Python does
        raise ValueError("it is not YAML") from None


def _credentials(origin: str, files: list[_File], context_name: str | None) -> Credentials:
    context_name = context_name or next(filter(None, (file.config.current_context for file in files)), None)
    if not context_name:
        raise ValueError("it has no current-context")
    context = _find(files, "context", context_name)[1].context
    cluster_file, entry = _find(files, "cluster", context.cluster)
    cluster = entry.cluster
    user_file, entry = _find(files, "user", context.user) if context.user else (cluster_file, _Entry(""))
    user = entry.user or _User()
    try:
        server = Server.parse(cluster.server, cluster.tls_server_name or None)
    except ValueError as error:
        raise ValueError(f"its server {error}") from None
    token = read_token(user_file.locate(user.token_file)) if user.token_file else (user.token or "").strip()
    certificate = user_file.material("client-certificate", user.client_certificate_data, user.client_certificate)
    if (user.auth_provider or user.username) and not (token or certificate or user.exec):
        raise ValueError("auth-provider and passwords are not supported; use a token or a client certificate")
    return Credentials(
        origin=origin,
        server=server,
        authority=cluster_file.material(
            "certificate-authority", cluster.certificate_authority_data, cluster.certificate_authority
        ),
        insecure=cluster.insecure_skip_tls_verify,
        certificate=certificate,
        key=user_file.material("client-key", user.client_key_data, user.client_key),
        token=token,
        proxy=cluster.proxy_url or None,
        plugin=None if token or certificate else _plugin(user_file, user),
    )


def _plugin(file: _File, user: _User) -> dict[str, Any] | None:
    if user.exec and "/" in (command := str(user.exec.get("command"))):
        return user.exec | {"command": str(file.locate(command).absolute())}
    return user.exec


def _find(files: Iterable[_File], kind: str, name: str) -> tuple[_File, _Entry]:
    for file in files:
        for entry in getattr(file.config, f"{kind}s") or ():
            if entry.name == name:
                return file, entry
    raise ValueError(f"it has no {kind} named {name!r}")
