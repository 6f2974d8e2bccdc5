"""A person's access to the API. Unlike the node agent's, it may take a program and a proxy."""

import os
import subprocess
import sys
import urllib.request
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from nodeagent.errors import InputError
from nodeagent.kube.credentials import Credentials
from nodeagent.kube.discovery import SERVICE_ACCOUNT, kubeconfigs_in_environment, load_service_account
from nodeagent.kube.errors import BadCredentials
from nodeagent.kube.kubeconfig import load_kubeconfig
from nodeagent.kube.server import Server
from nodeagent.model.addresses import join_host_port
from nodeagent.model.text import printable

PLUGIN_SECONDS = 300  # it may wait for a login in a browser


class _Variable(msgspec.Struct):
    name: str
    value: str


class _Plugin(msgspec.Struct, rename="camel"):
    command: str
    api_version: str
    args: list[str] | None = None
    env: list[_Variable] | None = None
    interactive_mode: str = "IfAvailable"
    provide_cluster_info: bool = False


class _Issued(msgspec.Struct, rename="camel"):
    token: str = ""
    client_certificate_data: str = ""
    client_key_data: str = ""


class _PluginAnswer(msgspec.Struct):
    status: _Issued


def log_in(kubeconfig: Path | None, context: str | None, api_server: str | None) -> tuple[Server, Credentials]:
    paths = [kubeconfig] if kubeconfig else kubeconfigs_in_environment()
    if not paths and (listed := os.environ.get("KUBECONFIG")):
        # The default file could be another cluster's.
        raise InputError(f"KUBECONFIG names no file that exists: {printable(listed)}")
    try:
        default = Path.home() / ".kube/config"
        in_a_pod = None if paths or context or os.path.exists(default) else _of_this_pod()
        credentials = in_a_pod or load_kubeconfig(paths or [default], context=context)
        assert credentials.server
        server = _given_server(api_server, credentials.server) if api_server else credentials.server
        if credentials.plugin:
            credentials = _run_plugin(credentials, server)
        credentials.tls()
    except BadCredentials as error:
        raise InputError(str(error)) from None
    return server, replace(credentials, proxy=_proxy(server, credentials.proxy))


def _of_this_pod() -> Credentials | None:
    """As kubectl does where it finds no kubeconfig."""
    host, port = os.environ.get("KUBERNETES_SERVICE_HOST"), os.environ.get("KUBERNETES_SERVICE_PORT", "")
    if not (host and port.isdecimal() and os.path.exists(SERVICE_ACCOUNT / "token")):
        return None
    try:
        return replace(load_service_account(), server=Server.parse(join_host_port(host.strip("[]"), int(port))))
    except ValueError as error:
        raise InputError(f"KUBERNETES_SERVICE_HOST {error}") from None


def _given_server(url: str, configured: Server) -> Server:
    try:
        return Server.parse(url, configured.tls_name)
    except ValueError as error:
        raise InputError(f"--api-server {error}") from None


def _proxy(server: Server, configured: str | None) -> str | None:
    proxy = configured
    if not proxy and not urllib.request.proxy_bypass(server.host):
        proxy = urllib.request.getproxies().get(server.scheme)
    if proxy and "://" not in proxy:
        proxy = f"http://{proxy}"
    if proxy and not proxy.startswith(("http://", "https://")):
        raise InputError("only HTTP proxies are supported; run `kubectl proxy`, and give its URL with --api-server")
    return proxy


def _run_plugin(credentials: Credentials, server: Server) -> Credentials:
    try:
        plugin = msgspec.convert(credentials.plugin, _Plugin)
    except msgspec.ValidationError as error:
        raise InputError(f"the exec section of {credentials.origin} is malformed: {error}") from None
    name = f"the exec plugin {printable(plugin.command)}"
    interactive = plugin.interactive_mode != "Never" and sys.stdin.isatty()
    request: dict[str, Any] = {"interactive": interactive}
    if plugin.provide_cluster_info:
        request["cluster"] = {"server": server.url, "certificate-authority-data": credentials.authority}
    information = msgspec.json.encode({"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": request})
    variables = {variable.name: variable.value for variable in plugin.env or ()}
    try:
        answer = subprocess.run(
            [plugin.command, *(plugin.args or ())],
            env=os.environ | variables | {"KUBERNETES_EXEC_INFO": information.decode()},
            stdin=None if interactive else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            timeout=PLUGIN_SECONDS,
            check=True,
        )
        issued = msgspec.json.decode(answer.stdout, type=_PluginAnswer).status
    except OSError as error:
        raise InputError(f"cannot run {name}: {error.strerror}") from None
    except subprocess.CalledProcessError as error:
        raise InputError(f"{name} ended with status {error.returncode}") from None
    except subprocess.TimeoutExpired:
        raise InputError(f"{name} did not end within {PLUGIN_SECONDS} s") from None
    except ValueError:
        raise InputError(f"{name} did not print an ExecCredential") from None
    if not (issued.token or issued.client_certificate_data):
        raise InputError(f"{name} gave neither a token nor a certificate")
    certificate, key = issued.client_certificate_data.encode(), issued.client_key_data.encode()
    return replace(credentials, token=issued.token, certificate=certificate, key=key)
