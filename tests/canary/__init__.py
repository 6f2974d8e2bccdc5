"""Tests of the canary, and of the agent's dealings with it."""
