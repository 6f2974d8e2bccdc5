"""An OVN database that answers, and can store no change."""

from nodeagent.checks.log_state import quiet_for
from nodeagent.checks.outcomes import current
from nodeagent.logs.catalogue import OVN_WRITE_FAILED
from nodeagent.model.facts import LogEvent, OvnDatabase
from nodeagent.model.snapshot import Snapshot

# Each heartbeat is a write, and fails too while the disk is full.
WRITTEN_WITHIN = 90.0


def failed_write(snapshot: Snapshot, file_name: str, database: OvnDatabase | None) -> LogEvent | None:
    """The last that its server logged, unless a write has succeeded since. An archive has both logs as one."""
    written_at = snapshot.by_present_clock(database.heartbeat) if database and database.heartbeat else 0
    for log in filter(None, map(current, (snapshot.facts.northbound_log, snapshot.facts.southbound_log))):
        for event in log.events:
            if event.kind == OVN_WRITE_FAILED and file_name in event.subject:
                is_recent = quiet_for(snapshot, log, event) < WRITTEN_WITHIN
                if is_recent and written_at <= snapshot.by_present_clock(event.last_seen):
                    return event
    return None
