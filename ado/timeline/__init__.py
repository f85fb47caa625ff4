"""Where a whole application's time went, and what to do about it."""
