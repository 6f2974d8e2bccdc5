"""Kubeconfigs as people save them, and the one line that a bad one gets."""

import json
import random
import textwrap
from contextlib import suppress

import pytest
import yaml

from lab.control_plane.pki import inline
from nodeagent.errors import InputError
from nodeagent.kube.discovery import find_credentials, server_in_url_file
from nodeagent.kube.errors import BadCredentials
from nodeagent.kube.kubeconfig import load_kubeconfig
from nodeagent.kube.server import Server
from nodeagent.settings import Settings
from nodeagent.sources.board import Board
from nodeagent.sources.kubernetes import kubernetes_sources

TOKEN = "sha256~a-secret"
URL = "https://api.example.test:6443"
SAVED_AS = {
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "a byte order mark": lambda text: text.encode("utf-8-sig"),
    "PowerShell's UTF-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "JSON": lambda text: json.dumps(yaml.safe_load(text), indent=4).encode(),
    "indented": lambda text: textwrap.indent(text, "    ").encode(),
    "comments and markers": lambda text: f"# production\n---\n{text}\n\n...\n".encode(),
    "a last separator": lambda text: f"{text}---\n".encode(),
    "trailing spaces": lambda text: text.replace("\n", "  \n").encode(),
    "unknown and null fields": lambda text: f"{text}preferences: {{}}\nextensions: null\n".encode(),
    "a trailing slash": lambda text: text.replace(URL, f"{URL}/").encode(),
    "no scheme": lambda text: text.replace("https://", "").encode(),
    "wrapped base64": lambda text: text.replace("-data: LS0t", "-data: LS0t\n      ").encode(),
}
BROKEN = {
    "has no current-context": lambda text: "",
    "has no context named 'other'": lambda text: text.replace("current-context: lab", "current-context: other"),
    "has no user named 'gone'": lambda text: text.replace("user: lab", "user: gone"),
    "bad YAML at line": lambda text: text.replace(f"token: {TOKEN}", f"token: {TOKEN}: ["),
    "Expected `object`, got `str`": lambda text: TOKEN,
    "it is not YAML": lambda text: "\0",
    "its server is not a URL": lambda text: text.replace(URL, f"ftp://admin:{TOKEN}@host"),
    "certificate-authority-data is not base64": lambda text: text.replace("-data: LS0t", "-data: <paste>"),
    "not a PEM certificate": lambda text: text.replace("-data: LS0t", "-data: AAAA"),
    "cannot read": lambda text: text.replace("token:", "tokenFile: missing\n    token:"),
    "not a matching, unencrypted PEM pair": lambda text: text.replace("token:", "client-key-data: AAAA\n    token:"),
    "not one line of plain text": lambda text: text.replace(TOKEN, f'"{TOKEN}\\nHost: x"'),
    "passwords are not supported": lambda text: text.replace("token:", "username: admin\n    password:"),
    "runs no programs": lambda text: text.replace(f"token: {TOKEN}", "exec: {command: aws}"),
    "larger than 4 MiB": lambda text: text + "#" * (5 << 20),
}


@pytest.fixture
def text(authority):
    return authority.kubeconfig(URL, {"token": TOKEN})


def refusal(**options):
    with pytest.raises(InputError) as raised:
        kubernetes_sources(Settings(node_name="w0", **options), Board())
    message = str(raised.value)
    assert message.isprintable()
    assert TOKEN not in message
    return message


@pytest.mark.parametrize("form", SAVED_AS)
def test_every_saved_form_reads_the_same(text, tmp_path, authority, form):
    (tmp_path / "config").write_bytes(SAVED_AS[form](text))
    credentials = load_kubeconfig([tmp_path / "config"])
    assert (credentials.server.url, credentials.token) == (URL, TOKEN)
    assert credentials.authority == authority.root.certificate.read_bytes()
    assert TOKEN not in repr(credentials)


@pytest.mark.parametrize("cause", BROKEN)
def test_a_broken_one_gets_a_line_with_the_cause(text, write, cause):
    assert cause in refusal(kubeconfig=write("config", BROKEN[cause](text)))


def test_a_missing_file_and_a_folder_are_named(tmp_path):
    assert refusal(kubeconfig=tmp_path / "none") == f"cannot read {tmp_path}/none: No such file or directory"
    assert refusal(kubeconfig=tmp_path) == f"cannot read {tmp_path}: Is a directory"


@pytest.mark.parametrize("url", ["ftp://host", "https://", "https://host:port", "a b", "https://[::1", "https://a..b"])
def test_a_bad_api_server_is_named(url):
    assert refusal(api_server=url) == "--api-server is not a URL such as https://HOST:6443"


def test_a_plain_http_server_is_not_given_to_the_probes():
    kubernetes_sources(Settings(node_name="w0", api_server="http://127.0.0.1:8001"), board := Board())
    assert board.api_address.fact().absent


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        (" HTTPS://API.example.test:6443/ ", URL),
        ("192.0.2.2:6443", "https://192.0.2.2:6443"),
        ("https://[2001:db8::2]", "https://[2001:db8::2]:443"),
        ("https://gateway.test/k8s/clusters/c1/", "https://gateway.test:443/k8s/clusters/c1"),
    ],
)
def test_an_address_as_people_type_it(typed, meant):
    assert Server.parse(typed).url == meant


@pytest.mark.parametrize("host", ["'2001:db8::2'", '"[2001:db8::2]"', "2001:db8::2"])
def test_the_url_file_in_any_quotes(write, host):
    file = write("apiserver-url.env", f"KUBERNETES_SERVICE_HOST={host}\r\nKUBERNETES_SERVICE_PORT='6443'")
    assert server_in_url_file(file).address == "[2001:db8::2]:6443"


def test_the_files_in_kubeconfig_are_merged_and_the_first_wins(text, write, tmp_path, monkeypatch):
    write("first/token", "the-first\n")
    first = write("first/config", "users: [{name: lab, user: {tokenFile: token}}]")
    monkeypatch.setenv("KUBECONFIG", f"{first}:{tmp_path}/missing::{write('second', text)}")
    (load,) = find_credentials(tmp_path / "host", None)
    assert (load().server.url, load().token) == (URL, "the-first")


@pytest.mark.parametrize("node", ["w0", "ip-10-0-1-2." + "long." * 6 + "internal"])
def test_the_nodes_name_is_read_from_its_certificate(authority, write, node):
    pair = authority.issue("kubelet", f"/O=system:nodes/CN=system:node:{node}")
    user = {"client-certificate-data": inline(pair.certificate), "client-key-data": inline(pair.key)}
    assert load_kubeconfig([write("config", authority.kubeconfig(URL, user))]).node_name() == node


def test_no_damage_to_a_file_is_a_crash(text, write):
    chance = random.Random(1)
    splinters = [
        "",
        "\n",
        ": ",
        "- ",
        "[",
        "&a",
        "*a",
        "!!binary ",
        "!!int ",
        "!!bool ",
        "null",
        "\t",
        "\0",
        "2026-13-01",
    ]
    places = [index for index, character in enumerate(text) if character in " \n"]
    for _ in range(400):
        start = chance.choice(places) + 1
        damaged = text[:start] + chance.choice(splinters) + text[start + chance.choice([0, 3, 30]) :]
        with suppress(BadCredentials):
            assert load_kubeconfig([write("config", damaged)]).tls()
