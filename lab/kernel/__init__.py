"""A guest with a kernel of its own, in which the lab uses the kernel's datapath, as every OpenShift node does."""

import os

# The guest sets this for the command that it runs.
MARK = "LAB_IN_GUEST"
IN_GUEST = MARK in os.environ
