"""`codegen check` and `codegen explain`: what holds for every timing, and why a wait is stuck."""
