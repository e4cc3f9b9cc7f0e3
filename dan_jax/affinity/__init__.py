"""The Deep Affinity Network."""
