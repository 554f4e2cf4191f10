"""From the control program to C files."""
