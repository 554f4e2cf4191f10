"""Encodes, builds, reads, compares and converts instruction streams."""
