"""Following one packet through Open vSwitch: what to ask, and what the answer means. `sources.trace` does the I/O."""
