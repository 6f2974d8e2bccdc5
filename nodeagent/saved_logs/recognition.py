"""What one saved line means, given its writer."""

import re
from collections.abc import Collection

from nodeagent.logs import catalogue, cni, ovnkube, ovnkube_errors
from nodeagent.logs.entries import Found, Harm, Recovery
from nodeagent.logs.matching import sieve
from nodeagent.logs.writers import KUBELET, OVNKUBE
from nodeagent.model.facts import LogEvent
from nodeagent.model.reasons import Reason
from nodeagent.model.text import MAX_TEXT
from nodeagent.saved_logs import client_messages, cni_messages, headers, host_messages, listings, wrappers
from nodeagent.saved_logs.saved_file import ERROR


def _of_trouble(trouble: ovnkube.Trouble) -> Harm:
    if trouble in (ovnkube.OLD_ADDRESS, ovnkube.EXHAUSTED):
        summary = f"ovnkube says that {trouble.usually}"
        return Harm(trouble.kind, trouble.reason, "", "", summary, subject="switch", writers=(OVNKUBE,))
    # It waits up to five minutes for what it lacks, and the kubelet as long again before the next try.
    return Harm(ovnkube.FATAL, trouble.reason, "", "", "ovnkube ended on a fatal error: {error}", "critical",
                writers=(OVNKUBE,), quiet=900.0, fatal=True)  # fmt: skip


_OF_TROUBLE = {kind: _of_trouble(trouble) for kind, trouble in ovnkube.TROUBLES.items()}
_OUT_OF_SYNC = tuple(harm.kind for harm in ovnkube_errors.OUT_OF_SYNC)
_OVNKUBE_READY = Recovery("", "", (ovnkube.FATAL, *_OUT_OF_SYNC, "patch-port-missing", "subnet-awaited", ERROR))

_HARMS = {
    **catalogue.BY_KIND,
    **ovnkube_errors.BY_KIND,
    **cni_messages.BY_KIND,
    **host_messages.BY_KIND,
    **client_messages.BY_KIND,
    **listings.BY_KIND,
    **_OF_TROUBLE,
}
OVNKUBE_STARTS = ("Parsed config file", "Starting watch factory", "Starting the node network controller manager")
SOUGHT: tuple[re.Pattern[str] | str, ...] = (
    sieve(*catalogue.DAEMONS),
    catalogue.SEGFAULT_LINE,
    *ovnkube.MARKS,
    *ovnkube_errors.MARKS,
    *cni.MARKS,
    *host_messages.MARKS,
    *client_messages.MARKS,
    listings.BACK_OFF_MARK,
)
SOUGHT_OF_OTHERS = (*client_messages.MARKS, host_messages.DATABASE_MARK)  # most of an archive is their logs


def look_up(line: str, writer: str | None, vips: Collection[str]) -> Found | None:
    """For a line that is not in OVS's format. The most particular meaning wins."""
    found = None
    if writer in (None, OVNKUBE):
        found = _exit_of_ovnkube(line)
    if not found and writer in (None, *cni_messages.WRITERS) and any(mark in line for mark in cni.MARKS):
        found = cni_messages.look_up(line)
    if not found and writer in (None, OVNKUBE) and any(mark in line for mark in ovnkube_errors.MARKS):
        found = ovnkube_errors.look_up(line)
    if not found and writer in (None, KUBELET):
        found = listings.back_off(line)
    found = found or host_messages.look_up(line, writer) or client_messages.look_up(line, vips, writer)
    if found is None or headers.quotes_a_log(line):
        return None
    if isinstance(found[0], Harm) and headers.quotes_a_status(line):
        # etcd's operator reports its own findings in that form.
        is_own = found[0].reason in (Reason.EndpointsRecreated, Reason.EtcdUnavailable) or found[0].fatal
        return found if is_own else None
    return found


def harm_of(event: LogEvent) -> Harm:
    return _HARMS[event.fields.get("kind", event.kind)]


def message_of(line: str, harm: Harm) -> str:
    text = line[headers.header_end(line) or 0 :].strip()
    return cni.excerpt(text) if harm.kind.startswith("cni-") else text[-MAX_TEXT:]


def _exit_of_ovnkube(line: str) -> Found | None:
    message = ovnkube.recognise(line) or ovnkube.recognise(wrappers.unwrapped(line))
    if message is None:
        return (_OVNKUBE_READY, {}) if ovnkube.READY in line else None
    kind = message.trouble.kind
    fields = {"error": message.text, "kind": kind, "cause": kind} if message.fatal else {}
    if message.switch and not message.fatal:
        fields["switch"] = message.switch
    if message.fatal and message.trouble.usually:
        fields["usual_cause"] = message.trouble.usually
    return _OF_TROUBLE[kind], fields
