"""Tries to break the real daemon for minutes on end, and checks that it holds. See docs/contributing/soak.md."""
