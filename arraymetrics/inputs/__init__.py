"""From what the caller passed to plain columns of rows, and what can be wrong with them."""
