"""These passes rewrite the control program."""
