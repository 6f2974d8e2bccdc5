"""A must-gather and a sosreport of the lab, in the layouts that the real tools write."""
