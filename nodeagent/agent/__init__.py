"""Runs the sources, assesses their facts and keeps the state folder."""
