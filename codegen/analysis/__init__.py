"""Questions about a sequence, one a file. Nothing here changes the IR."""
