"""A package, so that its lab ends with its last test."""
