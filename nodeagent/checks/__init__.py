"""Checks: plain functions from a snapshot to an outcome, with no I/O and no clock. `registry` lists them."""
