"""The lab's own ways around its programs' bugs."""

from lab.faults import inject
from lab.waiting import wait_until


def test_no_flow_that_can_abort_ovs_comes_back_with_a_restart(node):
    with inject(node, "vswitchd-killed"):
        pass
    wait_until(lambda: "nat(src)" not in node.run("ovs-ofctl", "dump-flows", "br-int").stdout, "all-zero SNAT to go")
