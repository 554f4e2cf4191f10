"""Reduces the programs of cores to what a check needs. `reduce.py` gives the order of the steps."""
