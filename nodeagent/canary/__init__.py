"""`nodeagent canary`: probes from the pod network, for the agent on the same node.

It runs on every node, so it keeps to threads and plain sockets: asyncio alone would take it past its 22 MiB.
"""
