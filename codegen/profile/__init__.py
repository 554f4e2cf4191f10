"""Performance counters: which to program, and what their samples say."""
