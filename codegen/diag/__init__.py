"""Diagnostics: their codes, their places in the source, and how they are collected and shown."""

from codegen.diag.codes import Code
from codegen.diag.diagnostics import (
    CodegenError,
    CodegenWarning,
    Diagnostic,
    Note,
    OpenChoices,
    Report,
    counted,
    error_at,
    printable,
    show_note,
)
from codegen.diag.source import Iteration, Loc, Source, UnrolledLoc, start_of

__all__ = [
    "Code",
    "CodegenError",
    "CodegenWarning",
    "Diagnostic",
    "Iteration",
    "Loc",
    "Note",
    "OpenChoices",
    "Report",
    "Source",
    "UnrolledLoc",
    "counted",
    "error_at",
    "printable",
    "show_note",
    "start_of",
]
