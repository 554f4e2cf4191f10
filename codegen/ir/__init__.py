"""The design, the sequence and the lowered control program."""
