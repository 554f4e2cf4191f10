"""Instruction streams: encoding, building in Python, and reading."""
