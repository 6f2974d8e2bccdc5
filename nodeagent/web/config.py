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
        document = _plain(yaml.compose(text, yaml.SafeLoader), _File.__struct_fields__)
        config = msgspec.convert(document or {}, _File).tls_server_config
        if config:
            _check_agreement(config)
    except (yaml.YAMLError, RecursionError) as error:
        # The parser's own message quotes the file, which may hold a secret.
        mark = getattr(error, "problem_mark", None)
        where = f" at line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        hint = "; it has tabs or no-break spaces, and needs plain spaces" if {"\t", "\xa0"} & set(text) else ""
        raise InputError(f"{path} is not valid YAML{where}{hint}") from None
    except ValueError as error:
        raise InputError(f"{path}: {printable(str(error))}") from None
    return config


def _plain(node: yaml.Node | None, supported: tuple[str, ...] = ()) -> object:
    """The node as text, lists and dicts, less its empty values, which the exporters read as unset.

    A loader would drop the first of two equal keys, and an ignored key could be one that someone's safety rests on.
    """
    if node is None or node.tag.endswith(":null"):
        return None
    if isinstance(node, yaml.SequenceNode):
        return [item.value if isinstance(item, yaml.ScalarNode) else None for item in node.value]
    if isinstance(node, yaml.ScalarNode):
        return node.value
    values: dict[str, object] = {}
    for key, value in node.value:
        where = f"line {key.start_mark.line + 1}: {key.value if isinstance(key, yaml.ScalarNode) else 'this key'}"
        if key.value not in supported:
            raise ValueError(f"{where} is not supported here; supported: {', '.join(supported) or 'a plain value'}")
        if key.value in values:
            raise ValueError(f"{where} is given twice")
        values[key.value] = _plain(value, TLSConfig.__struct_fields__ if key.value == "tls_server_config" else ())
    return {key: value for key, value in values.items() if value not in (None, "", {})}


def _check_agreement(config: TLSConfig) -> None:
    for key in ("cert_file", "key_file", "client_ca_file"):
        # Messages quote paths, so a pasted key must not pass for one.
        if (name := getattr(config, key)) and ("-----" in name or not name.isprintable()):
            raise ValueError(f"{key} should be a path, not the file's content")
    if config.client_auth_type != "NoClientCert" and not config.client_ca_file:
        raise ValueError(f"client_auth_type {config.client_auth_type} needs client_ca_file")
    if config.client_auth_type == "NoClientCert" and (config.client_ca_file or config.client_allowed_sans):
        key = "client_ca_file" if config.client_ca_file else "client_allowed_sans"
        raise ValueError(f"{key} needs client_auth_type VerifyClientCertIfGiven or RequireAndVerifyClientCert")
    if config.min_version > config.max_version:
        raise ValueError("min_version is above max_version")
