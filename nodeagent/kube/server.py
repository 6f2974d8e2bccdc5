"""Where an API server is."""

from dataclasses import dataclass
from typing import Self
from urllib.parse import urlsplit

from nodeagent.model.addresses import join_host_port

SERVICE_NAME = "kubernetes.default.svc"
_DEFAULT_PORTS = {"https": 443, "http": 80}


@dataclass(frozen=True)
class Server:
    host: str
    port: int
    scheme: str = "https"
    prefix: str = ""  # the path at which a gateway serves the API
    tls_name: str | None = None  # the name to ask for and verify, where it is not the host

    @classmethod
    def parse(cls, url: str, tls_name: str | None = None) -> Self:
        """Raises ValueError, which does not repeat the URL: it could hold a password."""
        url = url.strip()
        try:
            parts = urlsplit(url if "://" in url else f"https://{url}")
            host, port = parts.hostname or "", parts.port or _DEFAULT_PORTS[parts.scheme]
            if parts.scheme in _DEFAULT_PORTS and host.encode("idna") and url.isprintable() and " " not in url:
                return cls(host, port, parts.scheme, parts.path.rstrip("/"), tls_name)
        except (ValueError, KeyError):
            pass
        raise ValueError("is not a URL such as https://HOST:6443")

    @property
    def address(self) -> str:
        return join_host_port(self.host, self.port)

    @property
    def url(self) -> str:
        return f"{self.scheme}://{self.address}{self.prefix}"

    @property
    def names_the_service(self) -> bool:
        """Whether the host is a name that cluster DNS resolves to the service VIP."""
        return self.host in ("kubernetes", "kubernetes.default") or f"{self.host}.".startswith(f"{SERVICE_NAME}.")
