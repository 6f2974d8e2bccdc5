"""The server's TLS context, which follows its files."""

import logging
import ssl
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from nodeagent.errors import InputError
from nodeagent.model.addresses import literal_address
from nodeagent.web.config import TLSConfig, read_config
from nodeagent.web.files import read_text

_VERSIONS = {"TLS12": ssl.TLSVersion.TLSv1_2, "TLS13": ssl.TLSVersion.TLSv1_3}
_VERIFY_MODES = {
    "NoClientCert": ssl.CERT_NONE,
    "VerifyClientCertIfGiven": ssl.CERT_OPTIONAL,
    "RequireAndVerifyClientCert": ssl.CERT_REQUIRED,
}

log = logging.getLogger(__name__)


class TLS(NamedTuple):
    config: TLSConfig
    context: ssl.SSLContext

    def allows(self, certificate: Mapping[str, Any] | None) -> bool:
        """Whether a caller's certificate, which the handshake has verified, has an allowed name."""
        if not certificate:
            return False
        if self.config.client_allowed_sans is None:
            return True
        names = {
            str(literal_address(name)) if kind == "IP Address" else name
            for kind, name in certificate.get("subjectAltName", ())
        }
        return not names.isdisjoint(self.config.client_allowed_sans)


class TLSFiles:
    def __init__(self, config_file: Path | None) -> None:
        self._config_file = config_file
        self._stamps: dict[Path, object] = {}
        self._tls: TLS | None = None
        self._tls = self._load()

    def current(self) -> TLS | None:
        """Files that do not load, as halfway through a rotation, leave the last good ones in use."""
        if any(_stamp(path) != stamp for path, stamp in self._stamps.items()):
            try:
                self._tls = self._load()
                log.info("Reloaded %s and its certificates", self._config_file)
            except InputError as error:
                log.warning("Keeping the last good TLS settings: %s", error)
        return self._tls

    def _load(self) -> TLS | None:
        if self._config_file is None:
            return None
        folder = self._config_file.parent
        # Each stamp is taken before its file is read, so that a change in between is seen next time.
        self._stamps = {self._config_file: _stamp(self._config_file)}
        config = read_config(self._config_file)
        if config is None:
            if self._tls:
                raise InputError(f"{self._config_file} has no tls_server_config, and only a restart turns TLS off")
            log.warning("%s has no tls_server_config, so TLS is off", self._config_file)
            return None
        for name in filter(None, (config.cert_file, config.key_file, config.client_ca_file)):
            self._stamps[folder / name] = _stamp(folder / name)
        return TLS(config, _context(config, folder))


def _stamp(path: Path) -> object:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_ctime_ns


def _context(config: TLSConfig, folder: Path) -> ssl.SSLContext:
    certificate, key = folder / config.cert_file, folder / config.key_file

    def refuse_passphrase() -> NoReturn:  # OpenSSL would prompt for it
        raise InputError(f"{key} is encrypted; give a key with no passphrase")

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version, context.maximum_version = _VERSIONS[config.min_version], _VERSIONS[config.max_version]
    context.num_tickets = 0  # scrapers do not resume sessions, and tickets are a good part of a handshake's cost
    context.verify_mode = _VERIFY_MODES[config.client_auth_type]
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # an intermediate may be the client CA, as in Go
    # OpenSSL's errors do not say which file is at fault.
    _require_pem(certificate, "CERTIFICATE")
    _require_pem(key, "PRIVATE KEY")
    try:
        context.load_cert_chain(certificate, key, refuse_passphrase)
    except OSError as error:
        raise InputError(f"{certificate} and {key} are not a usable pair: {_cause(error)}") from None
    if config.client_ca_file:
        authority = folder / config.client_ca_file
        _require_pem(authority, "CERTIFICATE")
        try:
            context.load_verify_locations(authority)
        except OSError as error:
            raise InputError(f"cannot use {authority}: {_cause(error)}") from None
    return context


def _require_pem(path: Path, label: str) -> None:
    if f"{label}-----" not in read_text(path):
        raise InputError(f"{path} holds no {label.lower()} in PEM form")


def _cause(error: OSError) -> str:
    reason: str = getattr(error, "reason", None) or "damaged PEM"
    return reason.lower().replace("_", " ")
