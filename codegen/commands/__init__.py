"""Each command, once. `codegen.api` and `codegen.cli` differ only in how they call and report."""
