"""Performance counters: `plan` chooses them, `ct` scripts them for XRT, `report` reads them."""

AUTOMATIC = "auto"
"""This stands for an `xrt.ini` that counts the design's memtile flows, and the shims' default."""
