"""A run outside the store: its sources, hashes, archive and baseline."""
