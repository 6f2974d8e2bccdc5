"""Messages in the wording of OVS and OVN, as `module|LEVEL|text`, and lines made of them."""

from datetime import UTC, datetime

from nodeagent.model.facts import OVN_CONTROLLER, OVSDB_SERVER, VSWITCHD

FLOW = (
    "tcp,in_port=2,vlan_tci=0x0000,dl_src=0a:58:0a:29:06:02,dl_dst=0a:58:0a:29:06:01,"
    "nw_src=10.41.6.2,nw_dst=172.30.0.1,nw_ttl=64,tp_src=40112,tp_dst=443,tcp_flags=psh|ack"
)
_XLATE = "ofproto_dpif_xlate(handler3)|WARN|"
_WHERE = f" on bridge br-int while processing {FLOW}"
SOUTHBOUND = "ssl:198.51.100.11:9642"
OPENFLOW = "unix:/var/run/openvswitch/br-int.mgmt"
DATABASE = "unix:/var/run/openvswitch/db.sock"
POD_PORT = "5f0c9e1ab27d344"

LOOP = f"{_XLATE}over max translation depth 64{_WHERE}"
CHATTER = "connmgr|INFO|br-int<->unix#4: 12 flow_mods 10 s ago (8 adds, 4 deletes)"
OPENED = "vlog|INFO|opened log file /var/log/openvswitch/ovs-vswitchd.log"


def dropped(number):
    return (
        f"{_XLATE}Dropped {number} log messages in last 58 seconds (most recently, 1 seconds ago) due to excessive rate"
    )


def claiming(address, port="k8s-n7"):
    return f"binding|INFO|{port}: Claiming 0a:58:0a:29:06:02 {address}"


def stamp(time):
    return datetime.fromtimestamp(time, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def line(message, time, sequence=50):
    return f"{stamp(time)}|{sequence:05}|{message}\n"


def in_container(text, time, tag="F"):
    return f"{stamp(time)} stderr {tag} {text.rstrip(chr(10))}\n"


# A message of each kind, and the reason that it gives.
# fmt: off
_OF_VSWITCHD = {
    "translation-loop": ("OVSTranslationLoop", LOOP),
    "translation-trace": ("OVSTranslationLoop", f"ofproto_dpif_upcall(handler3)|WARN|Flow: {FLOW}"),
    "resubmit-limit": ("OVSResubmitLimit", f"{_XLATE}over 4096 resubmit actions{_WHERE}"),
    "translation-too-large": ("OVSResubmitLimit", f"{_XLATE}resubmits yielded over 64 kB of stack{_WHERE}"),
    "module-missing": ("OVSDatapathUnsupported",
        "dpif_netlink|INFO|Generic Netlink family 'ovs_datapath' does not exist. "
        "The Open vSwitch kernel module is probably not loaded."),
    "feature-missing": ("OVSDatapathUnsupported",
        "ofproto_dpif|WARN|Rejecting ct action because datapath does not support ct_label "
        "(your kernel module may be out of date)"),
    "flow-refused": ("OVSDatapathUnsupported",
        "dpif(handler2)|WARN|system@ovs-system: failed to put[create] (Invalid argument) ufid:77 in_port(3)"),
    "node-port-failed": ("OVSPortFailed", "bridge|WARN|could not open network device ovn-k8s-mp0 (No such device)"),
    "tunnel-failed": ("OVSPortFailed",
        "dpif|WARN|system@ovs-system: failed to add ovn-7be210-0 as port: Address family not supported by protocol"),
    "tunnel-duplicate": ("OVSPortFailed",
        "tunnel|WARN|ovn-7be210-0: attempting to add tunnel port with same config as port 'ovn-11c0de-0' "
        "(::->198.51.100.8, key=flow, legacy_l2, dp port=2)"),
    "other-port-failed": ("OVSPortFailed", "bridge|WARN|could not add network device ens5 to ofproto (File exists)"),
    "port-deleted": ("OVSPortFailed", "bridge|INFO|bridge br-ex: deleted interface ens5 on port 1"),
    "geneve-option-unmapped": ("OVSTunnelTrafficDropped", f"{_XLATE}Invalid Geneve tunnel metadata{_WHERE}"),
    "tunnel-peer-unknown": ("OVSTunnelTrafficDropped",
        "tunnel(handler1)|WARN|receive tunnel port not found (arp,tun_id=0x3,tun_src=198.51.100.9)"),
    "upcall-lost": ("OVSUpcallsLost", "dpif_netlink(handler2)|WARN|system@ovs-system: lost packet on handler 2"),
    "flow-limit": ("OVSOverloaded", "ofproto_dpif_upcall(handler2)|WARN|upcall: datapath flow limit reached"),
    "long-poll": ("OVSOverloaded", "timeval|WARN|Unreasonably long 5000ms poll interval (4ms user, 9ms system)"),
    "thread-blocked": ("OVSOverloaded", "ovs_rcu(urcu2)|WARN|blocked 8000 ms waiting for main to quiesce"),
    "very-slow-revalidation": ("OVSOverloaded",
        "ofproto_dpif_upcall(revalidator4)|INFO|Spent an unreasonably long 12040ms dumping flows"),
    "slow-revalidation": ("OVSOverloaded",
        "ofproto_dpif_upcall(revalidator4)|WARN|Spent an unreasonably long 2040ms dumping flows"),
    "packet-in-dropped": ("OVSOverloaded", "connmgr|INFO|br-int<->unix#1: dropping packet-in due to queue overflow"),
    "openflow-refused": ("OVSFlowRejected",
        "connmgr|INFO|br-int<->unix#1: sending OFPBAC_BAD_OUT_GROUP error reply to OFPT_FLOW_MOD message"),
    "crashed": ("OVSCrashed", "daemon_unix(monitor)|ERR|1 crashes: pid 812 died, killed (Aborted), restarting"),
    "fatal": ("OVSCrashed", "util(handler2)|EMER|lib/conntrack.c:1095: assertion conn failed in conn_update_state()"),
    "database-lost": ("OVSDown", f"reconnect|INFO|{DATABASE}: connection attempt failed (No such file or directory)"),
}
_OF_OVSDB = {
    "database-write-failed": ("OVSDatabaseWriteFailed",
        "ovsdb_log|WARN|/etc/openvswitch/conf.db: write failed (No space left on device)"),
}
_OF_CONTROLLER = {
    "openflow-error": ("OVSFlowRejected", "ofctrl|INFO|OpenFlow error: OFPT_ERROR (xid=0x9): OFPBMC_BAD_PREREQ"),
    "logical-flow-invalid": ("OVSFlowRejected",
        "lflow|WARN|error parsing match \"ip4.src == $gone\": Syntax error at `$gone' expecting address set name."),
    "southbound-certificate": ("OVNControllerDisconnected",
        "stream_ssl|WARN|SSL_connect: error:0A000086:SSL routines::certificate verify failed"),
    "southbound-stale": ("OVNControllerDisconnected",
        f"ovsdb_cs|WARN|{SOUTHBOUND}: clustered database server has stale data; trying another server"),
    "southbound-lost": ("OVNControllerDisconnected", f"reconnect|INFO|{SOUTHBOUND}: connection attempt timed out"),
    "openflow-lost": ("OVNOpenFlowDisconnected", f"rconn|WARN|{OPENFLOW}: connection dropped (Broken pipe)"),
    "chassis-row-conflict": ("OVNChassisConflict",
        'ovsdb_idl|WARN|transaction error: {"details":"Transaction causes multiple rows in \\"Encap\\" table to have '
        'identical values","error":"constraint violation"}'),
    "encap-conflict": ("OVNChassisConflict",
        "chassis|WARN|'chassis-2' already has encap ip '198.51.100.7' and type 'geneve', cannot duplicate on 'c7'"),
    "port-contested": ("OVNChassisConflict",
        "binding|INFO|Changing chassis for lport shop_cart from chassis-2 to chassis-7."),
    "port-not-claimed": ("OVNChassisConflict",
        "binding|INFO|Not claiming lport shop_cart, chassis chassis-7 requested-chassis n8"),
    "port-of-another-pod": ("PodPortNotBound",
        "binding|WARN|Mismatch iface-id-ver for lport shop_cart, expected uid-new, found uid-cart"),
    "interface-id-shared": ("DuplicateInterfaceID",
        "binding|WARN|Invalid configuration: iface-id is configured on interfaces : [a1b2c3] and [d4e5f6]. "
        "Ignoring the configuration on interface [d4e5f6]"),
    "mapping-missing": ("OVNBridgeMappingMissing",
        "patch|ERR|bridge not found for localnet port 'br-ex_n7' with network name 'physnet'"),
    "mapped-bridge-missing": ("OVNBridgeMappingMissing", "patch|WARN|Bridge 'br-ex' not found for network 'physnet'"),
    "unconfigured": ("OVNControllerUnconfigured", "chassis|WARN|'system-id' in Open_vSwitch database is missing."),
    "version-mismatch": ("OVNVersionMismatch",
        "main|WARN|controller version - 23.03.1-20.27.0-70.6 mismatch with northd version - 23.09.0-20.29.0-71.6"),
}

HARMLESS = (
    CHATTER,
    dropped(40),
    f"bridge|WARN|could not open network device {POD_PORT} (No such device)",
    "bridge|WARN|could not open network device 5f0c9e1ab27d3_3 (No such device)",
    f"bridge|WARN|could not add network device {POD_PORT} to ofproto (No such device)",
    f"dpif|WARN|system@ovs-system: failed to add {POD_PORT} as port: No such device",
    f"bridge|INFO|bridge br-int: added interface {POD_PORT} on port 31",
    f"bridge|INFO|bridge br-int: deleted interface {POD_PORT} on port 31",
    "bridge|INFO|bridge br-int: deleted interface ovn-7be210-0 on port 4",
    "bridge|INFO|bridge br-int: deleted interface ovn-k8s-mp3 on port 9",
    f"netdev_linux|WARN|{POD_PORT}: removing policing failed: No such device",
    "reconnect|WARN|unix#812: connection dropped (Broken pipe)",
    "jsonrpc|WARN|unix#812: receive error: Connection reset by peer",
    "ofproto_dpif_upcall(handler1)|INFO|received packet on unassociated datapath port 14",
    "dpif(revalidator2)|WARN|system@ovs-system: failed to flow_del (No such file or directory) ufid:77",
    "dpif(handler2)|WARN|system@ovs-system: failed to put[create] (File exists) ufid:77",
    "dpif(handler2)|WARN|system@ovs-system: execute ct(commit,zone=9,nat(src)),4 failed (Invalid argument) on packet",
    "timeval|WARN|Unreasonably long 4999ms poll interval (0ms user, 2ms system)",
    "timeval|WARN|disk: 0 reads, 8 writes",
    "coverage|INFO|xlate_actions_oversize 0.0/sec 0.000/sec 0.0000/sec total: 3",
    "ovs_rcu(urcu2)|WARN|blocked 4000 ms waiting for main to quiesce",
    "bridge|ERR|interface br-ex: ignoring mac in Interface record (use Bridge record to set local port's mac)",
    "patch|ERR|bridge not found for localnet port 'lnet-n7' with network name 'locnet'",
    "patch|INFO|bridge not found for localnet port 'br-ex_n7' with network name 'physnet'; skipping",
    "if_status|WARN|Trying to release unknown interface shop_cart",
    "binding|INFO|Releasing lport shop_cart from this chassis (sb_readonly=0)",
    "main|INFO|OVNSB commit failed, force recompute next time.",
    "stream_ssl|ERR|SSL_use_PrivateKey_file: error:80000002:system library::No such file or directory",
    "fatal_signal|WARN|terminating with signal 15 (Terminated)",
    "daemon_unix(monitor)|INFO|pid 812 died, exit status 0, exiting",
    "dpif|WARN|system@ovs-system: failed to query port patch-br-int-to-br-ex_n7: Invalid argument",
    'acl_log(ovn_pinctrl0)|INFO|name="over max translation depth 64", verdict=drop, severity=alert: tcp',
)
# The catalogue has no entry for these, though they are close to one.
UNLISTED = (
    "connmgr|INFO|br-ex<->unix#9: sending OFPBRC_BAD_STAT error reply to OFPST_FLOW request message",
    "reconnect|INFO|ssl:198.51.100.11:9641: connection attempt failed (Connection refused)",
    "reconnect|INFO|ssl:198.51.100.12:9644: connection attempt timed out",
    "reconnect|INFO|unix:/var/run/ovn/ovnnb_db.sock: connection attempt failed (No such file or directory)",
    'ovsdb_idl|WARN|transaction error: {"details":"Table MAC_Binding row","error":"constraint violation"}',
    "patch|WARN|Bridge 'br-data' not found for network 'physnet2'",
    "dpif_netlink|INFO|Generic Netlink family 'ovs_meter' does not exist.",
    "stream_ssl|WARN|SSL_accept: unexpected SSL connection close",
)
# fmt: on

HARMFUL = {
    kind: (writer, reason, message)
    for writer, table in ((VSWITCHD, _OF_VSWITCHD), (OVSDB_SERVER, _OF_OVSDB), (OVN_CONTROLLER, _OF_CONTROLLER))
    for kind, (reason, message) in table.items()
}
