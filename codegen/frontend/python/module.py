"""Executes a `.py` file, and finds its designs."""

from __future__ import annotations

from contextlib import suppress
from importlib.util import decode_source
from types import CodeType, ModuleType

from codegen.diag import Code, CodegenError, Loc, Report, error_at, start_of
from codegen.frontend.python import process, sources
from codegen.frontend.python.design import Design, Sequence, made, module_of
from codegen.frontend.python.failures import describe, user_places
from codegen.ir.module import Module
from codegen.support import limits
from codegen.support.formats import text_source

_NAME = "__codegen__"


def read_module(name: str, data: bytes, report: Report, needs_sequence: bool = True) -> Module:
    if len(data) > limits.PYTHON_BYTES:
        message = f"a Python file may have at most {limits.PYTHON_BYTES >> 20} MiB"
        raise error_at(Code.TOO_LARGE, start_of(name), message)
    with process.exclusive:
        file = sources.register(name, _text(name, data))
        designs, imported = _execute(_compile(file), file)
    designs = [design for design in designs if design._sequences] or designs
    module = module_of(designs, is_file=True)
    if not (module.entries if needs_sequence else designs):
        help = "make a codegen.lang.Design, and put @design.sequence on a function"
        raise error_at(Code.NO_SEQUENCE, file.at(1), "the file defines no sequence", help)
    names: dict[str, Loc] = {}
    for image in module.images:
        if image.name in names:
            message, help = f"there are two designs named {image.name}", "give one a name="
            note = (names[image.name], "the first is here")
            raise error_at(Code.REDEFINED_NAME, image.loc, message, help, [note])
        names[image.name] = image.loc
    module.files[:0] = [name, *imported]
    return module


def _text(name: str, data: bytes) -> str:
    """A file may name its encoding."""
    if b"\0" not in data and b"coding" in data[:200]:
        with suppress(SyntaxError, ValueError, LookupError):
            return decode_source(data)
    return text_source(name, data, Code.SYNTAX, "Python").text


def _compile(file: sources.File) -> CodeType:
    try:
        return compile(file.tree, file.source.name, "exec", dont_inherit=True)
    except SyntaxError as error:
        line = file.at(error.lineno or 1)
        place = Loc(file.source, min(line.offset + (error.offset or 1) - 1, len(file.source.text)))
        raise error_at(Code.SYNTAX, place, error.msg) from None
    except ValueError as error:
        raise error_at(Code.SYNTAX, file.at(1), str(error)) from None
    except (RecursionError, MemoryError):
        raise error_at(Code.TOO_LARGE, file.at(1), "it is nested too deeply for Python") from None


def _execute(code: CodeType, file: sources.File) -> tuple[list[Design], list[str]]:
    """Gives the designs that it makes or imports, and the files beside it that it imports."""
    module, designs = ModuleType(_NAME), list[Design]()
    module.__file__ = file.source.name
    token = made.set(designs)
    try:
        with process.as_script(module) as imported:
            exec(code, vars(module))
    except CodegenError:
        raise
    except (Exception, SystemExit) as error:
        *outer, place = user_places(error) or [file.at(1)]
        notes = [(loc, "called here") for loc in outer[:-5:-1]]
        raise error_at(*describe(error, place), notes=notes) from error
    finally:
        made.reset(token)
    held = (x._design if isinstance(x, Sequence) else x for x in vars(module).values())
    named = list(dict.fromkeys(thing for thing in held if isinstance(thing, Design)))
    return named if any(design._sequences for design in named) else designs, imported
