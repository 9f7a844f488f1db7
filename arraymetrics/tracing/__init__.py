"""Symbolic arrays, on which a metric's function runs once to show what it computes."""
