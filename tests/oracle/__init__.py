"""A second opinion on what a sequence means. It imports nothing from `codegen`."""
