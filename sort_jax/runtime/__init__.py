"""Running compiled code inside a process that belongs to someone else."""
