"""Scoring protocols and metrics."""
