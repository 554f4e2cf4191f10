"""The examples of the README and the manual run, and their links lead somewhere.

The language of a fenced block says what is done with it:

- `mlir` is saved under the name that its first line gives in a comment.
- `sh` has its `codegen` commands run. One that ends in `# fails` must exit with 1, and one that
  ends in `# undecided` with 3.
- `text` must be among the lines that those commands print.
- `python` blocks run together as one file, and then so do the tests that they define. One whose
  first line is a comment with a file's name is added to that file instead, which is then run.
- `c` is compiled against the emitted files, and is run if it has a `main`.
- `excerpt` must be a part of the golden C file.
"""

import re
import runpy
import shlex
import shutil
import sys

import pytest

import codegen
from codegen.cli import main
from tests.support.harness import CC, ROOT, STRICT, run

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
WITHOUT_EXAMPLES = {
    "CHANGELOG",
    "check-reference",
    "contributing",
    "design",
    "glossary",
    "performance",
}
FENCE = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
STATUSES = {"fails": 1, "undecided": 3}
SCRIPT = re.compile(r"# (\w+\.py)\n")


def blocks(page, language):
    return [text for tag, text in FENCE.findall(page.read_text()) if tag == language]


def lines(page, language):
    return [line for block in blocks(page, language) for line in block.splitlines()]


def prose(page):
    return FENCE.sub("", page.read_text())


def anchors(page):
    titles = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]


def links(page):
    """The file and the anchor of each link within the project."""
    found = re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose(page))
    return [(page.parent / path if path else page, anchor) for path, anchor in found]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if page.stem not in WITHOUT_EXAMPLES], ids=lambda p: p.name
)
def test_examples_run(page, tmp_path, monkeypatch, capsys):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    commands = [line for line in lines(page, "sh") if line.startswith("codegen ")]
    assert commands or blocks(page, "python"), "each reference page needs an example"

    for design in blocks(page, "mlir"):
        (tmp_path / design.splitlines()[0].removeprefix("// ")).write_text(design)
    for language, block in FENCE.findall(page.read_text()):
        if language == "python" and (script := SCRIPT.match(block)):
            with (tmp_path / script[1]).open("a") as file:
                file.write(block)
            run(sys.executable, script[1])
        for command in (line for line in block.splitlines() if line in commands):
            status = main(shlex.split(command, comments=True)[1:])
            assert status == STATUSES.get(command.rpartition("# ")[2], 0), command
    printed = "".join(capsys.readouterr()).splitlines()
    assert [line for line in lines(page, "text") if line not in printed] == []

    others = [text for text in blocks(page, "python") if not SCRIPT.match(text)]
    (tmp_path / "page.py").write_text("\n".join(others))
    for name, value in runpy.run_path(str(tmp_path / "page.py")).items():
        if name.startswith("test_"):
            value(codegen.Model)

    for program in blocks(page, "c"):
        (tmp_path / "host.c").write_text(program)
        if "int main" in program:
            sources = [f"out/{name}.c" for name in re.findall(r'#include "(\w+)\.h"', program)]
            run(*CC, *STRICT, "-Iout", "host.c", *sources, "-o", "host")
            run("./host")
        else:
            run(*CC, *STRICT, "-Iout", "-c", "host.c")


def test_the_excerpt_of_emitted_c_is_current():
    (excerpt,) = blocks(ROOT / "docs/c-interface.md", "excerpt")
    golden = (ROOT / "tests/golden/pingpong.c").read_text()
    assert " ".join(excerpt.split()) in " ".join(golden.split())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    for target, anchor in links(page):
        assert target.exists(), target
        assert not anchor or anchor in anchors(target), f"{target.name}#{anchor}"


def test_the_readme_links_every_page():
    readme, *others = PAGES
    assert set(others) <= {target for target, _ in links(readme)}
