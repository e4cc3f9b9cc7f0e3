"""SORT in JAX."""
