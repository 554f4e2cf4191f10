"""This back end writes a control program as C."""
