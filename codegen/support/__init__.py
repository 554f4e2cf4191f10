"""Plumbing that knows nothing of AI Engines: files, limits, signals and plots."""
