"""Plumbing that knows nothing of AI Engines."""
