"""The part of the Prometheus exporters' web configuration that we support."""

from pathlib import Path
from typing import Literal

import msgspec
import yaml

from nodeagent.errors import InputError
from nodeagent.model.text import printable
from nodeagent.web.files import read_text

Version = Literal["TLS12", "TLS13"]


class TLSConfig(msgspec.Struct, frozen=True):
    """Paths are relative to the configuration file's folder."""

    cert_file: str
    key_file: str
    client_ca_file: str | None = None
    # Python cannot ask for a certificate without verifying it, which rules out the format's other two types.
    client_auth_type: Literal["NoClientCert", "VerifyClientCertIfGiven", "RequireAndVerifyClientCert"] = "NoClientCert"
    client_allowed_sans: frozenset[str] | None = None
    min_version: Version = "TLS12"
    max_version: Version = "TLS13"


class _File(msgspec.Struct):
    tls_server_config: TLSConfig | None = None


def read_config(path: Path) -> TLSConfig | None:
    """None for a file that sets nothing."""
    text = read_text(path)
    try:
        _check_keys(yaml.compose(text, yaml.SafeLoader), _File.__struct_fields__)
        config = msgspec.convert(yaml.safe_load(text) or {}, _File).tls_server_config
        if config:
            _check_agreement(config)
    except (yaml.YAMLError, RecursionError) as error:
        # The parser's own message quotes the file, which may hold a secret.
        mark = getattr(error, "problem_mark", None)
        where = f" at line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        raise InputError(f"{path} is not valid YAML{where}") from None
    except ValueError as error:
        raise InputError(f"{path}: {printable(str(error))}") from None
    return config


def _check_keys(node: yaml.Node | None, supported: tuple[str, ...]) -> None:
    """An ignored key could be one that someone relies on for safety. YAML itself ignores all but the last of twins."""
    seen = set()
    for key, value in node.value if isinstance(node, yaml.MappingNode) else ():
        line = key.start_mark.line + 1
        if key.value not in supported:
            name = key.value if isinstance(key, yaml.ScalarNode) else "this key"
            raise ValueError(f"line {line}: {name} is not supported here; supported: {', '.join(supported)}")
        if key.value in seen:
            raise ValueError(f"line {line}: {key.value} is given twice")
        seen.add(key.value)
        if key.value == "tls_server_config":
            _check_keys(value, TLSConfig.__struct_fields__)


def _check_agreement(config: TLSConfig) -> None:
    if config.client_auth_type != "NoClientCert" and not config.client_ca_file:
        raise ValueError(f"client_auth_type {config.client_auth_type} needs client_ca_file")
    if config.client_auth_type == "NoClientCert" and (config.client_ca_file or config.client_allowed_sans):
        key = "client_ca_file" if config.client_ca_file else "client_allowed_sans"
        raise ValueError(f"{key} needs client_auth_type VerifyClientCertIfGiven or RequireAndVerifyClientCert")
    if config.min_version > config.max_version:
        raise ValueError("min_version is above max_version")
