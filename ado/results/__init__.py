"""A run outside the store: its folder, sources, place in an audit, archive and baseline."""
