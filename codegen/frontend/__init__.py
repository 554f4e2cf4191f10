"""Readers: text to IR, with source locations."""
