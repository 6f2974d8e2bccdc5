"""What a dump of one conntrack zone costs the main thread of ovs-vswitchd. It runs in the lab's guest too."""

import socket
import sys
import time
from contextlib import closing
from functools import partial
from pathlib import Path

from lab.host import Host
from lab.isolate import outside_links
from lab.kernel import IN_GUEST
from lab.node.ovs import DATAPATH, Ovs

SIZES = (0, 10_000, 20_000)
_FULL, _EMPTY = 7, 8  # zones
_AT_ONCE = 100  # packets. The userspace datapath reads them from a short queue


def start(host: Host) -> Ovs:
    """One bridge, which tracks each UDP packet of the host as a load balancer does, and drops it."""
    ovs = Ovs(host)
    ovs.database.start()
    host.run("ovs-vsctl", "--no-wait", "init", "--", "add-br", "br-int", "--", "set", "Bridge", "br-int", DATAPATH)
    ovs.vswitchd.start()
    ovs.vsctl(["set", "Bridge", "br-int", "fail_mode=secure"])
    ovs.add_flows("br-int", [f"udp,actions=ct(commit,zone={_FULL},nat(dst=10.128.2.10:5353),exec(load:2->ct_mark))"])
    host.ip(
        "link set br-int up",
        "address add 192.0.2.1/24 dev br-int",
        "neighbour add 192.0.2.2 lladdr 02:00:00:00:00:02 dev br-int",
    )
    if IN_GUEST:
        host.sysctl({"netfilter/nf_conntrack_udp_timeout": 600})
    return ovs


def fill(ports: range) -> None:
    for port in ports:
        with socket.socket(type=socket.SOCK_DGRAM) as sender:
            sender.bind(("192.0.2.1", 1024 + port))
            sender.sendto(b"", ("192.0.2.2", 53))
        if port % _AT_ONCE == 0:
            time.sleep(0.01)


def dump(host: Host, ovs: Ovs, zone: int) -> tuple[float, str]:
    """The median of three, in CPU time."""
    clock, costs = Path(f"/proc/{ovs.vswitchd.pid}/task/{ovs.vswitchd.pid}/schedstat"), []
    for _ in range(3):
        before = int(clock.read_text().split()[0])
        text = host.run("ovs-appctl", "dpctl/dump-conntrack", f"zone={zone}").stdout
        costs.append((int(clock.read_text().split()[0]) - before) / 1e6)
    return sorted(costs)[1], text


def main() -> None:
    with closing(Host("w0")) as host:
        ovs, filled = start(host), 0
        print("Entries | ms for their zone | bytes | ms for an empty zone")
        for size in SIZES:
            host.call(partial(fill, range(filled, size)))
            filled = size
            (own, text), (other, _) = (dump(host, ovs, zone) for zone in (_FULL, _EMPTY))
            print(f"{len(text.splitlines())} | {own:.1f} | {len(text)} | {other:.1f}", flush=True)


if __name__ == "__main__":
    if outside_links():
        sys.exit("Run it with `python -m lab.isolate`.")
    main()
