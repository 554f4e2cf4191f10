"""Proves a sequence safe for all its arguments, by induction over its loops.

`proof` gives the argument. Nothing here finds a fault: it proves, or names an obstacle.
"""
