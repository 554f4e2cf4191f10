"""These modules write and read CT scripts, which XRT's dtrace carries out."""
