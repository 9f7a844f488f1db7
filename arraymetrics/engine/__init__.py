"""The engine: plans metrics for a layout, runs the plan on a backend, and keeps streaming state."""
