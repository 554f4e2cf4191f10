"""Rewrites, one a file. `codegen.pipeline` holds their order."""
