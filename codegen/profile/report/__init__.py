"""These modules turn samples of the counters into a report."""
