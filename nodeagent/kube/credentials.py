"""What proves the server to us, and us to the server."""

import base64
import os
import re
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

from nodeagent.kube.errors import BadCredentials
from nodeagent.kube.server import Server

MAX_FILE = 4 << 20
_PEM_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----([^-]+)-----END CERTIFICATE-----")
# In DER: the identifier of a common name, a string's tag, its length, and the start of its text.
_NODE_COMMON_NAME = re.compile(rb"\x06\x03\x55\x04\x03[\x0c\x13]\x81?(.)(?=system:node:)", re.DOTALL)


@dataclass(frozen=True, kw_only=True)
class Credentials:
    """The contents of their files at one moment. They rotate, so load them again for each request."""

    origin: str
    server: Server | None = None  # a service account names none
    authority: bytes = field(default=b"", repr=False)  # empty: the system's
    insecure: bool = False
    certificate: bytes = field(default=b"", repr=False)
    key: bytes = field(default=b"", repr=False)
    token: str = field(default="", repr=False)
    proxy: str | None = field(default=None, repr=False)
    plugin: dict[str, Any] | None = field(default=None, repr=False)  # the kubeconfig's `exec`

    def __post_init__(self) -> None:
        if not (self.token.isascii() and self.token.isprintable()):
            raise BadCredentials(f"{self.origin}: the token is not one line of plain text")

    def tls(self) -> ssl.SSLContext:
        try:
            return _tls_context(self.authority, self.insecure, self.certificate, self.key)
        except ValueError as error:
            raise BadCredentials(f"{self.origin}: {error}") from None

    def node_name(self) -> str | None:
        """The node that the client certificate was issued to, if it is a kubelet's."""
        if not (pem := _PEM_CERTIFICATE.search(self.certificate)):
            return None
        der = base64.b64decode(pem[1] + b"==")
        if not (name := _NODE_COMMON_NAME.search(der)):
            return None
        return der[name.end() :][: ord(name[1])].decode(errors="replace").removeprefix("system:node:") or None


def read_file(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE + 1)
    except (OSError, ValueError) as error:
        raise BadCredentials(f"cannot read {path}: {getattr(error, 'strerror', error)}") from None
    if len(content) > MAX_FILE:
        raise BadCredentials(f"{path} is larger than {MAX_FILE >> 20} MiB")
    return content


def read_token(path: Path) -> str:
    if token := read_file(path).decode("utf-8-sig", "replace").strip():
        return token
    raise BadCredentials(f"{path} is empty")


# The same context for the same files also lets connections be reused until a certificate rotates.
@lru_cache(maxsize=4)
def _tls_context(authority: bytes, insecure: bool, certificate: bytes, key: bytes) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # as kubectl, which trusts an intermediate that is listed
    if insecure:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    elif authority:
        try:
            context.load_verify_locations(cadata=authority.decode("ascii", "ignore"))
        except (ssl.SSLError, ValueError):
            raise ValueError("the certificate authority is not a PEM certificate") from None
    else:
        context.load_default_certs()
    if certificate or key:
        try:
            with _as_file(certificate) as certificate_file, _as_file(key) as key_file:
                context.load_cert_chain(certificate_file, key_file, password="")  # never prompt
        except OSError:
            raise ValueError("the client certificate and key are not a matching, unencrypted PEM pair") from None
    return context


@contextmanager
def _as_file(content: bytes) -> Iterator[str]:
    """`ssl` takes a key only from a file. A pipe keeps it off the disk, and needs no writable folder."""
    reading, writing = os.pipe()
    try:
        with open(writing, "wb", buffering=0) as pipe:
            os.set_blocking(writing, False)
            pipe.write(content)
        yield f"/dev/fd/{reading}"
    finally:
        os.close(reading)
