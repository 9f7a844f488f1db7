"""The engine: plans metrics for a schema, runs the plan on a backend, and keeps streaming state."""
