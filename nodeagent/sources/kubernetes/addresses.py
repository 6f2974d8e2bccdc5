"""The addresses at which the API may be found, best first."""

import random
from contextlib import suppress
from dataclasses import replace

from nodeagent.errors import InputError
from nodeagent.kube.credentials import Credentials
from nodeagent.kube.discovery import API_URL_FILE, find_credentials, server_in_url_file
from nodeagent.kube.errors import BadCredentials
from nodeagent.kube.server import SERVICE_NAME, Server
from nodeagent.model.addresses import DEFAULT_VIP, split_host_port
from nodeagent.model.facts import ApiAddress
from nodeagent.settings import Settings
from nodeagent.sources.board import Board

ADDRESS_HINT = "Give the API's internal address with --api-server."


class Addresses:
    def __init__(self, settings: Settings, board: Board) -> None:
        self._settings = settings
        self._board = board
        try:
            self._given = Server.parse(settings.api_server) if settings.api_server else None
        except ValueError as error:
            raise InputError(f"--api-server {error}") from None
        self._configured: dict[Server, str] = {}  # each with where it was found
        self._ailing: list[str] = []  # they answer, but could not serve; the latest last
        self._salt = random.random()  # so that nodes spread over the API servers, and each keeps to its own

    def read_configuration(self) -> None:
        self._configured = {self._given: "--api-server"} if self._given else self._servers_in_files()
        self.post()

    def post(self) -> None:
        for server, origin in self._configured.items():
            if server.scheme == "https" and not self._is_vip(server):  # the probes speak only TLS
                self._board.api_address.set(ApiAddress(server.host, server.port, origin), valid_for=None)
                return
        self._board.api_address.mark_absent(
            "no HTTPS address of the API is configured but the service VIP", ADDRESS_HINT
        )

    def candidates(self, credentials: Credentials) -> list[Server]:
        own = credentials.server
        if self._given:
            return [replace(self._given, tls_name=own.tls_name if own else None)]
        if own and (credentials.insecure or own.scheme == "http"):
            return [own]  # the kubeconfig waives verification for its own server, not for any other
        configured = [own, *self._configured] if own else list(self._configured)
        servers = [server for server in configured if not self._is_vip(server)]
        servers += _as_service(self._backends()) + _as_service(self._vips()) + configured
        unique: dict[str, Server] = {}
        for server in servers:
            unique.setdefault(server.address, server)
        return sorted(unique.values(), key=self._disfavour)

    @property
    def complete(self) -> bool:
        """Whether the sources that know of more addresses have had their say."""
        return bool(self._given) or (self._board.api_paths.settled and self._board.southbound.settled)

    def probed(self) -> dict[str, bool]:
        """Whether each address that the probes try answered."""
        paths = self._board.api_paths.value
        return {probe.target: probe.ok for probe in (paths.all if paths else ())}

    def avoid(self, server: Server) -> None:
        self._ailing = [*(address for address in self._ailing if address != server.address), server.address]

    @property
    def several_ail(self) -> bool:
        return len(self._ailing) > 1

    def forgive(self) -> None:
        self._ailing.clear()

    def _disfavour(self, server: Server) -> tuple[bool, int]:
        ailing = self._ailing.index(server.address) if server.address in self._ailing else -1
        return not self.probed().get(server.address, True), ailing

    def _servers_in_files(self) -> dict[Server, str]:
        servers: dict[Server, str] = {}
        for load in find_credentials(self._settings.host_root, self._settings.kubeconfig):
            with suppress(BadCredentials):
                if (credentials := load()).server:
                    servers.setdefault(credentials.server, credentials.origin)
        url_file = self._settings.host_path(API_URL_FILE)
        if server := server_in_url_file(url_file):
            servers.setdefault(server, str(url_file))
        return servers

    def _backends(self) -> list[str]:
        service, southbound = self._board.api_service.value, self._board.southbound.value
        groups = [service.backends if service else (), *(southbound.load_balancers.values() if southbound else ())]
        return [target for group in groups for target in sorted(group, key=lambda name: hash((self._salt, name)))]

    def _vips(self) -> list[str]:
        service, paths = self._board.api_service.value, self._board.api_paths.value
        probed = [probe.target for probe in paths.vips] if paths else []
        return [*self._settings.service_vips, *(service.vips if service else ()), *probed]

    def _is_vip(self, server: Server) -> bool:
        return server.names_the_service or server.address in (DEFAULT_VIP, *self._vips())


def _as_service(targets: list[str]) -> list[Server]:
    """An API server's certificate need not name its own address, but it always names the Service."""
    servers = []
    for target in targets:
        with suppress(ValueError):
            servers.append(Server(*split_host_port(target), tls_name=SERVICE_NAME))
    return servers
