"""The expression graph: terms for each row, and programs of reductions and checks over them."""
