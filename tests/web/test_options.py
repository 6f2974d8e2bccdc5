import random
import socket
import ssl
import subprocess
from pathlib import Path

import pytest

from nodeagent.errors import InputError
from nodeagent.settings import WebSettings
from nodeagent.web.config import TLSConfig, read_config
from nodeagent.web.server import serve
from nodeagent.web.tls import TLSFiles

CLEAN = "tls_server_config:\n  cert_file: server.crt\n  key_file: server.key\n"


async def refusal(**settings):
    with pytest.raises(InputError) as error:
        async with serve(None, WebSettings(**{"listen_addresses": ("127.0.0.1:0",), **settings})):
            pass
    assert "\n" not in str(error.value)
    assert "s3cret" not in str(error.value)
    return str(error.value)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN + "basic_auth_users:\n  alice: s3cret\n", "line 4: basic_auth_users is not supported"),
        ("http_server_config: {http2: false}\n", "http_server_config is not supported"),
        (CLEAN + "  cipher_suites: []\n", "cipher_suites is not supported"),
        (CLEAN + "  key: s3cret\n", "key is not supported"),
        (CLEAN + "client_ca_file: ca.crt\n", "client_ca_file is not supported here"),
        (CLEAN + CLEAN, "tls_server_config is given twice"),
        (CLEAN + "  client_auth_type: RequireAnyClientCert\n", "RequireAnyClientCert"),
        (CLEAN + "  min_version: TLS10\n", "min_version"),
        (CLEAN + "  min_version: TLS13\n  max_version: TLS12\n", "min_version is above"),
        (CLEAN + "  client_ca_file: ca.crt\n", "client_ca_file needs client_auth_type"),
        (CLEAN + "  client_allowed_sans: [a]\n", "client_allowed_sans needs client_auth_type"),
        (CLEAN + "  client_auth_type: RequireAndVerifyClientCert\n", "needs client_ca_file"),
        (CLEAN + "  client_auth_type: VerifyClientCertIfGiven\n  client_ca_file: ca.key\n", "ca.key holds no cert"),
        ("tls_server_config:\n  cert_file: server.crt\n", "key_file"),
        (CLEAN.replace("server.crt", "gone.crt"), "gone.crt: No such file"),
        (CLEAN.replace("server.key", "server.crt"), "server.crt holds no private key"),
        (CLEAN.replace("server.key", "ca.key"), "not a usable pair: key values mismatch"),
        (CLEAN.replace("server.key", "|\n    -----BEGIN PRIVATE KEY-----\n    s3cret"), "key_file should be a path"),
        (CLEAN.replace("  ", "\t"), "not valid YAML at line 2, column 1; it has tabs"),
        (CLEAN + "  key: 's3cret\n", "not valid YAML at line"),
        ("s3cret\n", "Expected `object`, got `str`"),
        ("[" * 5000, "not valid YAML"),
        ("#" * (2 << 20), "over the limit of 1 MiB"),
    ],
    ids=lambda value: value[-30:],
)
async def test_a_bad_configuration_names_its_cause(certificates, text, cause):
    config = certificates.config()
    config.write_text(text)
    assert cause in await refusal(config_file=config)


async def test_an_encrypted_key_is_refused_without_a_prompt(certificates):
    command = ["openssl", "pkey", "-in", "server.key", "-aes128", "-passout", "pass:s3cret", "-out", "locked.key"]
    subprocess.run(command, cwd=certificates.folder, check=True)
    (certificates.folder / "locked.key").rename(certificates.folder / "server.key")
    assert "server.key is encrypted" in await refusal(config_file=certificates.config())


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "# TLS\n---\n" + CLEAN.replace("\n", "   # note\n\n") + "...\n",
        "".join(f"    {line}\n" for line in CLEAN.splitlines()),
        '{"tls_server_config": {"cert_file": "server.crt", "key_file": "server.key"}}',
        CLEAN + '  client_ca_file: ""\n  client_auth_type: ""\n  client_allowed_sans:\n  min_version:\n',
    ],
)
def test_a_configuration_reads_the_same_however_it_was_saved(tmp_path, text):
    (tmp_path / "web.yaml").write_bytes(text.encode())
    assert read_config(tmp_path / "web.yaml") == TLSConfig("server.crt", "server.key")


@pytest.mark.parametrize("text", ["", "# nothing yet\n", "tls_server_config:\n", "tls_server_config: {}\n"])
def test_a_configuration_that_sets_nothing_means_no_tls(tmp_path, caplog, text):
    (tmp_path / "web.yaml").write_text(text)
    assert TLSFiles(tmp_path / "web.yaml").current() is None
    assert "so TLS is off" in caplog.text


def test_certificates_saved_on_windows_load(certificates):
    for name in ("server.crt", "server.key", "ca.crt"):
        path = certificates.folder / name
        path.write_text(path.read_text(), encoding="utf-8-sig", newline="\r\n")
    config = certificates.config("client_ca_file: ca.crt", "client_auth_type: RequireAndVerifyClientCert")
    context = TLSFiles(config).current().context
    assert (context.verify_mode, len(context.get_ca_certs())) == (ssl.CERT_REQUIRED, 1)


def test_a_mangled_configuration_never_crashes(certificates):
    config, chance = certificates.config(), random.Random(1)
    pieces = [*" \n\t:-?[]{}'\"#|\0", "&a ", "*a", "<<: ", "!!int ", "!!bool ", "!!timestamp ", "2026-13-01", '"\\0"']
    refusals = set()
    for _ in range(1000):
        words = CLEAN.split(" ")
        for _ in range(chance.randint(1, 3)):
            words[chance.randrange(len(words))] += chance.choice(pieces)
            words.insert(chance.randrange(len(words)), chance.choice(pieces))
        config.write_text(chance.choice([" ".join(words), CLEAN.replace("server.", chance.choice(pieces), 1)]))
        try:
            TLSFiles(config)
        except InputError as error:
            refusals.add(str(error))
    assert len(refusals) > 50
    assert all(refusal.isprintable() for refusal in refusals)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"\n", "is empty"),
        (b"Bearer s3cret\n", "only a token"),
        (b"s3cret\nother\n", "only a token"),
        ("s3cret".encode("utf-16"), "not UTF-8"),
    ],
)
async def test_a_bad_token_file_names_its_cause(tmp_path, content, cause):
    (tmp_path / "token").write_bytes(content)
    assert cause in await refusal(token_file=tmp_path / "token")


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"require_auth": True}, "--web.require-auth needs --web.token-file"),
        ({"token_file": Path("/")}, "Is a directory"),
        ({"config_file": Path("/dev/zero")}, "over the limit"),
        ({"listen_addresses": ("9068",)}, "such as :9068"),
        ({"listen_addresses": ("http://localhost:9068",)}, "such as :9068"),
        ({"listen_addresses": ("::1:9068",)}, "such as :9068"),
        ({"listen_addresses": (":99999",)}, "such as :9068"),
        ({"listen_addresses": ("192.0.2.99:9068",)}, "cannot listen on 192.0.2.99:9068: Cannot assign"),
    ],
)
async def test_a_bad_option_names_its_cause(settings, cause):
    assert cause in await refusal(**settings)


async def test_a_taken_port_names_its_cause():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f":{taken.getsockname()[1]}"
        assert f"cannot listen on {address}: Address already in use" in await refusal(listen_addresses=(address,))
