"""The tests keep what they share in modules that hold no tests."""

import ast

from tests.support.harness import ROOT


def imported_names(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            for name in (getattr(node, "module", None) or "", *(a.name for a in node.names)):
                yield from name.split(".")


def test_no_file_imports_a_test_file():
    files = [path for name in ("tests", "examples") for path in (ROOT / name).rglob("*.py")]
    tests = {path.stem for path in files if path.stem.startswith("test_")}
    imports = {str(path): tests.intersection(imported_names(path.read_bytes())) for path in files}
    assert {path: names for path, names in imports.items() if names} == {}
