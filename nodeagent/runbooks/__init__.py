"""What is known of each reason. It stands once, and feeds the report, `explain` and the runbook pages."""

from nodeagent.model.reasons import Reason
from nodeagent.runbooks import control_plane, gateway, host, log_messages, management_port, node, ovs, pods
from nodeagent.runbooks.runbook import Runbook

RUNBOOKS: dict[Reason, Runbook] = {
    **ovs.RUNBOOKS,
    **log_messages.RUNBOOKS,
    **gateway.RUNBOOKS,
    **node.RUNBOOKS,
    **management_port.RUNBOOKS,
    **host.RUNBOOKS,
    **pods.RUNBOOKS,
    **control_plane.RUNBOOKS,
}
