"""Tracking as a network flow with learned costs."""
