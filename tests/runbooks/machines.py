"""Which program exists where, and a reader of shell lines that asks this of each program in one.

Add a program only when you have seen it there. RHCOS's are those of its package manifests (openshift/os and
coreos/fedora-coreos-config) and their dependencies. The DaemonSet puts no `nodeagent` on a node.
"""

import re
import shlex


def names(text):
    return frozenset(text.split())


BASICS = names("awk cat cut date df du echo grep gzip head ls sed sleep sort tail tee tr uname uniq wc xargs")
LINUX_NODE = BASICS | names(
    "arping bridge conntrack coredumpctl crictl curl dig dmesg ethtool find findmnt getent ip ip6tables iptables "
    "iptables-save journalctl lsmod modprobe nft nstat pgrep pidof ping pkill ps ss sysctl systemctl tc timedatectl "
    "timeout top vmstat"
)
OVS_TOOLS = names("ovs-appctl ovs-dpctl ovs-ofctl ovs-vsctl")
PROGRAMS = {
    ("openshift", "node"): LINUX_NODE | OVS_TOOLS | names("chronyc jq nmcli toolbox"),
    ("openshift", "cluster"): BASICS | names("curl nodeagent oc"),
    ("openshift", "toolbox"): names("tcpdump timeout"),
    ("openshift", "nbdb"): names("ovn-appctl ovn-nbctl"),
    ("openshift", "sbdb"): names("ovn-appctl ovn-sbctl ovn-trace"),
    ("openshift", "northd"): names("ovn-appctl"),
    ("openshift", "ovn-controller"): names("ovn-appctl"),
    # No one system is upstream's, so its node is taken to have the common tools.
    ("upstream", "node"): LINUX_NODE | names("tcpdump"),
    ("upstream", "cluster"): BASICS | names("curl kubectl nodeagent"),
    ("upstream", "ovs-daemons"): OVS_TOOLS,
    ("upstream", "nb-ovsdb"): names("ovn-appctl ovn-nbctl"),
    ("upstream", "sb-ovsdb"): names("ovn-appctl ovn-sbctl ovn-trace"),
    ("upstream", "ovn-northd"): names("ovn-appctl"),
    ("upstream", "ovn-controller"): names("ovn-appctl"),
}
KNOWN = frozenset().union(*PROGRAMS.values())

_CLIENT = names(
    "annotate apply auth config create debug delete describe edit exec get kustomize label logs patch plugin "
    "port-forward proxy rollout scale version wait"
)
_ADMINISTRATION = names("certificate cordon drain taint top uncordon")
VERBS = {
    "kubectl": _CLIENT | _ADMINISTRATION | {"nodeagent"},
    "oc": _CLIENT | names("adm login nodeagent rsh whoami"),
    "oc adm": _ADMINISTRATION | names("inspect must-gather node-logs policy"),
}
_TAKES_A_VALUE = names("-n --namespace --context --kubeconfig")
_SUBSTITUTION = re.compile(r"\$\(([^()]*)\)")


def faults(line, platform, place):
    """Why this shell line would not run there."""
    line, found = re.sub(r"\$\(\(.*?\)\)", "0", line), []
    while inner := _SUBSTITUTION.search(line):
        found += faults(inner[1], platform, place)
        container = re.search(r"--name \W*([\w-]+)", inner[1])
        line = line.replace(inner[0], container[1] if container else "OUTPUT")
    words = shlex.shlex(line, posix=True, punctuation_chars=";&|")
    words.whitespace_split, words.commenters = True, ""
    command = []
    for word in (*words, ";"):
        if word not in (";", "|", "&&", "||"):
            command.append(word)
        elif command:
            found += _faults_of_one(command, platform, place)
            command = []
    return found


def _faults_of_one(words, platform, place):
    program, *arguments = words
    if program not in PROGRAMS.get((platform, place), ()):
        return [f"{platform}'s {place} has no {program}"]
    match words:
        case ["timeout", _, *command]:
            return _faults_of_one(command, platform, place)
        case ["toolbox", *command] if command:
            return _faults_of_one(command, platform, "toolbox")
        case ["crictl", "exec", container, *command]:
            return _faults_of_one(command, platform, container)
        case ["xargs", *_]:
            start = next(index for index, word in enumerate(arguments) if not re.match(r"-|\d", word))
            return _faults_of_one(arguments[start:], platform, place)
        case ["oc" | "kubectl", *_] if "exec" in words and "--" in words:
            container = words[words.index("-c") + 1] if "-c" in words else "unnamed container"
            return _faults_of_one(words[words.index("--") + 1 :], platform, container)
    return unknown_verbs(words)


def unknown_verbs(words):
    program, *arguments = words
    while program in VERBS and arguments:
        word = arguments.pop(0)
        if word in _TAKES_A_VALUE:
            del arguments[:1]
        elif not word.startswith("-"):
            if word not in VERBS[program]:
                return [f"{program} has no {word}"]
            program += f" {word}"
    return []
