"""Points to executors: here, in processes or on Slurm. Search and ranking."""
