"""The front ends turn text into IR. Each gives a `codegen.ir.module.Module`."""
