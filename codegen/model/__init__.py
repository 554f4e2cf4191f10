"""Compiling emitted C and calling it through cffi."""
