"""Diagnostics: their codes, their places in the source, and how they are collected and shown."""
