"""Who may read a diagnosis. Only a reader's token needs the API server."""

import hmac
import logging
import re
import ssl
from http import HTTPStatus
from pathlib import Path

from aiohttp.web_request import BaseRequest

from nodeagent.errors import InputError
from nodeagent.model.addresses import literal_address
from nodeagent.model.readers import TOKEN_HEADER
from nodeagent.settings import WebSettings
from nodeagent.web.files import read_text
from nodeagent.web.readers import Denied, Readers
from nodeagent.web.tls import TLS

MAX_TOKEN = 4096
_HOST = re.compile(r"(?:\[(?P<ipv6>[0-9a-f:.]{2,45})\]|(?P<name>[a-z0-9.]{1,15}))(?::\d{0,5})?")

log = logging.getLogger(__name__)


def is_loopback(host: str) -> bool:
    address = literal_address(host.removeprefix("::ffff:"))  # a dual-stack socket writes IPv4 so
    return address is not None and address.is_loopback


class Access:
    def __init__(self, settings: WebSettings, tls: TLS | None, readers: Readers | None) -> None:
        self._readers = readers
        self._token_file = settings.token_file
        self._trusts_loopback = not settings.require_auth
        self._complaint = ""
        if settings.token_file:
            _read_token(settings.token_file)
            if tls is None:
                log.warning("--web.token-file without TLS: the token crosses the network in clear text")
        elif settings.require_auth and not (tls and tls.config.client_ca_file):
            raise InputError("--web.require-auth needs --web.token-file, or a client CA in --web.config.file")

    def may_connect(self, request: BaseRequest, tls: TLS | None) -> bool:
        """Python's handshake verifies a required certificate, but cannot look at its names."""
        return tls is None or tls.context.verify_mode != ssl.CERT_REQUIRED or _has_certificate(request, tls)

    async def admit(self, request: BaseRequest, tls: TLS | None) -> None:
        """To a route that is not public. Raises Denied."""
        if (self._trusts_loopback and _is_local(request)) or _has_certificate(request, tls) or self._has_token(request):
            return
        if (token := request.headers.get(TOKEN_HEADER)) is None:
            raise Denied(HTTPStatus.UNAUTHORIZED, self._advice(request, tls))
        if self._readers is None:
            raise Denied(HTTPStatus.UNAUTHORIZED, "It accepts no reader's token until it has --web.reader-namespace.")
        await self._readers.admit(token, request.remote or "")

    def _advice(self, request: BaseRequest, tls: TLS | None) -> str:
        ways = ["run `nodeagent diagnose --node NAME` with a kubeconfig"] if self._readers else []
        if self._trusts_loopback:
            _, port, *_ = request.get_extra_info("sockname") or ("", 9068)
            ways.append(f"run `curl localhost:{port}{request.path}` on the node")
        if self._token_file:
            ways.append("send `Authorization: Bearer TOKEN` with the token in the agent's --web.token-file")
        if tls and tls.config.client_ca_file:
            ways.append("present an allowed client certificate")
        if not self._token_file:
            ways.append("give the agent a --web.token-file and send its token as `Authorization: Bearer TOKEN`")
        return f"To read {request.path}, {', or '.join(ways)}."

    def _has_token(self, request: BaseRequest) -> bool:
        """The file is read each time, so that a new token works at once, and removing the file revokes the old."""
        scheme, _, offered = request.headers.get("Authorization", "").partition(" ")
        if self._token_file is None or scheme.lower() != "bearer" or not offered.isascii():
            return False
        try:
            token = _read_token(self._token_file)
        except InputError as error:
            if str(error) != self._complaint:
                log.warning("Accepting no token for now: %s", error)
            self._complaint = str(error)
            return False
        self._complaint = ""
        return hmac.compare_digest(offered.strip(), token)


def _is_local(request: BaseRequest) -> bool:
    """The Host header counts too: a web page can make its own name resolve to loopback."""
    match = _HOST.fullmatch(request.headers.get("Host", "").lower())
    host = (match["ipv6"] or match["name"]) if match else ""
    return is_loopback(request.remote or "") and (host in ("localhost", "localhost.") or is_loopback(host))


def _has_certificate(request: BaseRequest, tls: TLS | None) -> bool:
    return tls is not None and tls.allows(request.get_extra_info("peercert"))


def _read_token(path: Path) -> str:
    token = read_text(path).strip()
    if not token:
        raise InputError(f"{path} is empty; it should hold a token")
    if not re.fullmatch(r"[!-~]+", token) or len(token) > MAX_TOKEN:
        raise InputError(f"{path} should hold only a token: one word of ASCII, {MAX_TOKEN} characters at most")
    return token
