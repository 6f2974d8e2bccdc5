"""What `nodeagent inspect` costs on a real must-gather, and on one with ten times its nodes."""
