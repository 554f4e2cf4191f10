"""These passes rewrite a sequence, from its tasks down to chosen descriptors."""
