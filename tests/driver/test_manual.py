"""The commands and programs of the README and the manual run, and its links lead somewhere."""

import re
import runpy
import shlex
import shutil

import pytest

import codegen
from codegen.cli import main
from tests.support.harness import CC, ROOT, STRICT, run

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
RUNNABLE = (
    "README",
    "commands",
    "model",
    "firmware",
    "tutorial",
    "check",
    "controllers",
    "profiling",
)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize(
    "name",
    [page.relative_to(ROOT).as_posix() for page in PAGES if page.stem in RUNNABLE],
)
def test_examples_run(name, tmp_path, monkeypatch, capsys):
    page = ROOT / name
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    lines = [line for block in blocks(page, "sh") for line in block.splitlines()]
    commands = [line for line in lines if line.startswith("codegen ")]
    statuses = [main(shlex.split(line, comments=True)[1:]) for line in commands]
    assert commands and statuses == [line.endswith("# fails") for line in commands]
    printed = "".join(capsys.readouterr()).splitlines()
    assert {line for block in blocks(page, "text") for line in block.splitlines()} <= set(printed)
    (tmp_path / "page.py").write_text("\n".join(blocks(page, "python")))
    names = runpy.run_path(str(tmp_path / "page.py"))
    for test in (value for key, value in names.items() if key.startswith("test_")):
        test(codegen.Model)
    for program in blocks(page, "c"):
        (tmp_path / "host.c").write_text(program)
        if "int main" not in program:
            run(*CC, *STRICT, "-Iout", "-c", "host.c")
            continue
        run(*CC, *STRICT, "-Iout", "host.c", "out/pingpong.c", "-o", "host")
        run("./host")


def test_the_excerpt_of_emitted_c_is_current():
    (excerpt,) = blocks(ROOT / "docs/c-interface.md", "text")
    assert " ".join(excerpt.split()) in " ".join(
        (ROOT / "tests/golden/pingpong.c").read_text().split()
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        text = (page.parent / path if path else page).read_text(errors="replace")
        titles = re.findall(r"^#+ (.*)", text, re.MULTILINE)
        anchors = [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]
        assert not anchor or anchor in anchors, f"{path}#{anchor}"
