"""Rewrites, one a file. `codegen.driver.pipeline` holds their order."""
