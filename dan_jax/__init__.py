"""Multi-object tracking with learned costs."""
