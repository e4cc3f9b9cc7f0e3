"""Sequences, and the files they come from."""
