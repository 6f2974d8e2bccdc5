"""A guest with a kernel of its own, in which the lab uses the kernel's datapath, as every OpenShift node does."""

import os

# The guest sets this for the command that it runs.
MARK = "LAB_IN_GUEST"
IN_GUEST = MARK in os.environ
# The guest's first network namespace, which alone has the limits of the tables that all namespaces share.
FIRST_NETWORK = "/first-network"
