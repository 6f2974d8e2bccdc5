"""Nothing that a caller types reaches OVS unparsed."""

import random
import re
from ipaddress import ip_address

import pytest

from nodeagent.errors import InputError
from nodeagent.trace.packet import Headers, Packet
from nodeagent.trace.request import Named, PodName, Request, ServiceName, parse_named, parse_request

VIP = "172.30.0.1:443"


@pytest.mark.parametrize(
    ("source", "destination", "expected"),
    [
        ("host", VIP, Request("host", ip_address("172.30.0.1"), 443)),
        (" Host ", f" {VIP}\r\n", Request("host", ip_address("172.30.0.1"), 443)),
        ("shop/cart-7d.x", "[FD02:0::1]:53", Request(PodName("shop", "cart-7d.x"), ip_address("fd02::1"), 53)),
        ("[fd01::3]", "[fd02::1]:53", Request(ip_address("fd01::3"), ip_address("fd02::1"), 53)),
    ],
)
def test_reads_what_people_type(source, destination, expected):
    assert parse_request(source, destination) == expected


@pytest.mark.parametrize(
    ("source", "destination", "complaint"),
    [
        ("cart", VIP, "is not `host`, NAMESPACE/POD"),
        ("", VIP, "is not `host`, NAMESPACE/POD"),
        ("--generate", VIP, "is not `host`, NAMESPACE/POD"),
        ("shop/cart,in_port=1", VIP, "is not `host`, NAMESPACE/POD"),
        ("host", "172.30.0.1", "is not ADDRESS:PORT"),
        ("host", "fd02::1:443", "is not ADDRESS:PORT"),
        ("host", "172.30.0.1:65536", "is not ADDRESS:PORT"),
        ("host", "172.30.0.1:443,recirc_id=1", "is not ADDRESS:PORT"),
        ("host", "172.30.0.1:" + "9" * 5000, "is not ADDRESS:PORT"),
        ("host", "172.30.0.1:0", "from 1 to 65535"),
        ("host", "kubernetes.default:443", "a name is not looked up"),
        ("host", "[fe80::1%x,in_port=1]:443", "is not an IP address"),
        ("host", "127.0.0.1:80", "not the address of one pod"),
        ("fd01::3", VIP, "different IP families"),
    ],
    ids=lambda text: text[:30],
)
def test_names_what_is_wrong(source, destination, complaint):
    with pytest.raises(InputError, match=complaint) as refusal:
        parse_request(source, destination)
    assert len(str(refusal.value)) < 200


def test_whatever_is_typed_is_refused_or_becomes_plain_fields():
    chance = random.Random(11)
    pieces = [
        "10.1.2.3",
        "fd00::1",
        "[",
        "]",
        ":",
        "443",
        "%",
        ",",
        "=",
        " ",
        "\n",
        "--generate",
        "\N{ARABIC-INDIC DIGIT TWO}",
    ]
    accepted = 0
    for _ in range(5000):
        typed = chance.choice(["10.1.2.3:443", "[fd00::1]:443"])
        for _ in range(chance.randrange(3)):
            at = chance.randrange(len(typed) + 1)
            typed = typed[:at] + "".join(chance.choices(pieces, k=chance.randrange(1, 4))) + typed[at:]
        try:
            request = parse_request("host", typed)
        except InputError:
            continue
        headers = Headers(request.destination, request.destination, 1, request.port)
        protocol, *fields = Packet("br-int", 1, bytes(6), bytes(6), "tcp", headers).flow().split(",")
        assert protocol in ("tcp", "tcp6")
        assert len(fields) == 15
        assert all(re.fullmatch(r"[a-z_6]+=([0-9a-f.:]+|trk\|new)", field) for field in fields)
        accepted += 1
    assert accepted > 1000


def test_a_destination_may_be_named():
    assert parse_named(VIP) is None
    assert parse_named(" svc/shop/orders:http\n") == Named(ServiceName("shop", "orders"), "http")
    assert parse_named("pod/shop/cart:80") == Named(PodName("shop", "cart"), "80")
    assert parse_named("svc/cart:80") == Named(PodName("svc", "cart"), "80")
    for bad in ("shop/cart", "svc/orders", "svc/shop/../x:80"):
        with pytest.raises(InputError, match="svc/NAMESPACE/NAME"):
            parse_named(bad)


def test_a_tunnel_is_numbers_only():
    header = "192.0.2.10,ff0003,20003,0a5864580002,0a5864580003"
    assert str(parse_request("10.0.0.3", VIP, tunnel=header).tunnel) == header
    for bad in (f"{header},in_port=1", header.replace("ff0003", "1ff0003"), header.replace(".10", ".300")):
        with pytest.raises(InputError, match="tunnel must be"):
            parse_request("10.0.0.3", VIP, tunnel=bad)
