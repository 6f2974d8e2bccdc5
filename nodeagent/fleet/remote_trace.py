"""What one node does with a packet, from its agent."""

from nodeagent.fleet.agents import connect
from nodeagent.fleet.remote_report import ask_for, with_way_onto
from nodeagent.fleet.scope import Scope
from nodeagent.model.facts import Trace
from nodeagent.trace.request import Request


async def trace_on(scope: Scope, node: str, request: Request) -> Trace:
    query = {"source": str(request.source), "dest": request.target, "protocol": request.protocol}
    # The values have been parsed, so they are safe in the two shells that read this.
    by_curl = "-gsSG localhost:9068/trace" + "".join(f" -d {key}={value}" for key, value in query.items())
    async with connect(scope) as agents:
        with with_way_onto(node, by_curl):
            return await ask_for(agents, node, Trace, "/trace", query | {"format": "json"})
