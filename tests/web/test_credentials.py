import shutil
import socket
import ssl

import pytest

TOKEN, NEXT_TOKEN = "first-s3cret", "second-s3cret"


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


@pytest.fixture
def token_file(tmp_path):
    (tmp_path / "token").write_text(f"{TOKEN}\n")
    return tmp_path / "token"


def test_the_token_opens_the_diagnosis_and_follows_its_file(machine, token_file):
    def statuses(*tokens):
        return [machine.ask(machine.IPV4, "/diagnose", bearer(token)).status for token in tokens]

    with machine.agent("--web.token-file", token_file) as agent:
        assert statuses(TOKEN, TOKEN[:-1], f"{TOKEN}x", "") == [200, 401, 401, 401]
        token_file.write_bytes(f"\ufeff {NEXT_TOKEN}\r\n\r\n".encode())
        assert statuses(TOKEN, NEXT_TOKEN) == [401, 200]
        token_file.write_text("")
        assert statuses(NEXT_TOKEN, "") == [401, 401]
        assert "s3cret" not in agent.get("/snapshot").text
    assert "--web.token-file without TLS" in agent.output
    assert agent.output.count("Accepting no token") == 1
    assert "s3cret" not in agent.output


def test_require_auth_applies_to_loopback_too(machine, token_file):
    with machine.agent("--web.token-file", token_file, "--web.require-auth") as agent:
        refusal = agent.get("/diagnose")
        assert (refusal.status, "curl localhost" in refusal.text, "Bearer" in refusal.text) == (401, False, True)
        assert agent.get("/diagnose", bearer(TOKEN)).status == 200
        assert agent.get("/metrics").status == 200


@pytest.mark.parametrize("addresses", [[":9068"], ["localhost:9068", "192.0.2.10:9068", "[2001:db8::10]:9068"]])
def test_tls_is_for_the_nodes_addresses_and_loopback_stays_plain(machine, certificates, token_file, addresses):
    options = [f"--web.listen-address={address}" for address in addresses]
    config = certificates.config("min_version: TLS13")
    with machine.agent(*options, "--web.config.file", config, "--web.token-file", token_file) as agent:
        assert agent.get("/diagnose").status == 200
        tls = certificates.client()
        for address in (machine.IPV4, machine.IPV6):
            assert machine.ask(address, "/metrics", tls=tls).status == 200
            assert machine.ask(address, "/diagnose", tls=tls).status == 401
            assert machine.ask(address, "/diagnose", bearer(TOKEN), tls=tls).status == 200
            plain = machine.ask(address, "/metrics", {"Host": "localhost"})
            assert (plain.status, plain.text) == (400, "Client sent an HTTP request to an HTTPS server.\n")
        tls.maximum_version = ssl.TLSVersion.TLSv1_2
        with pytest.raises(ssl.SSLError):
            machine.ask(machine.IPV4, "/metrics", tls=tls)
    assert "without TLS" not in agent.output
    assert "Traceback" not in agent.output


@pytest.mark.parametrize(
    ("policy", "anonymous", "other_name"),
    [("VerifyClientCertIfGiven", [200, 401], [200, 401]), ("RequireAndVerifyClientCert", None, [403, 403])],
)
def test_client_certificates(machine, certificates, strangers, policy, anonymous, other_name):
    def statuses(pair):
        tls = certificates.client(pair)
        try:
            return [machine.ask(machine.IPV4, path, tls=tls).status for path in ("/metrics", "/diagnose")]
        except (ssl.SSLError, ConnectionError):
            return None

    allowed = "client_allowed_sans: [prometheus, '2001:db8::20']"
    config = certificates.config("client_ca_file: ca.crt", f"client_auth_type: {policy}", allowed)
    with machine.agent("--web.config.file", config) as agent:
        assert statuses(certificates.issue("by-name", "/CN=a", "DNS:other,DNS:prometheus")) == [200, 200]
        assert statuses(certificates.issue("by-address", "/CN=b", "IP:2001:db8::20")) == [200, 200]
        assert statuses(certificates.issue("other", "/CN=prometheus", "DNS:other")) == other_name
        assert statuses(strangers.issue("stranger", "/CN=c", "DNS:prometheus")) is None
        assert statuses(None) == anonymous
        assert agent.get("/healthz").status == 200
    assert "Traceback" not in agent.output


def test_certificates_rotate_and_a_bad_state_keeps_the_last_good_one(machine, certificates):
    def served():
        plain = machine.call(lambda: socket.create_connection((machine.IPV4, 9068), 60))
        with certificates.client().wrap_socket(plain, server_hostname=machine.IPV4) as connection:
            return connection.getpeercert()["subject"][0][0][1]

    config, renewed = certificates.config(), certificates.issue_server("renewed")
    with machine.agent("--web.config.file", config) as agent:
        assert served() == "server"
        shutil.copy(renewed.certificate, certificates.folder / "server.crt")
        assert [served(), served()] == ["server", "server"]
        assert agent.output.count("Keeping the last good TLS settings") == 1
        renewed.key.rename(certificates.folder / "server.key")
        assert served() == "renewed"
        config.write_text("")
        assert served() == "renewed"
        assert machine.ask(machine.IPV4, "/metrics").status == 400
        certificates.config("client_ca_file: ca.crt", "client_auth_type: VerifyClientCertIfGiven")
        tls = certificates.client(certificates.issue("client", "/CN=client"))
        assert machine.ask(machine.IPV4, "/diagnose", tls=tls).status == 200
