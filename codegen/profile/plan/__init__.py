"""These modules turn profiling settings into a plan of counters."""
