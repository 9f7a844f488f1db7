"""Statistics: what the rows are reduced to, how each is read by a formula, and how each merges."""
