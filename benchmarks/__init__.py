"""Measurements, each run as `python -m lab.isolate python -m benchmarks.NAME`."""
