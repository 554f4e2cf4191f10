"""An installed copy works outside the checkout, templates and C runtime included."""

import os
import shutil
import sys
import zipfile

import pytest

from tests.support.harness import CC, ROOT, STRICT, run

SHIPPED = ("codegen", "templates", "runtime_c", "pyproject.toml", "README.md")


@pytest.fixture
def project(tmp_path):
    """A copy of the working tree, so that what is tested need not be committed yet."""
    copy = tmp_path / "project"
    copy.mkdir()
    for name in SHIPPED:
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, copy / name, ignore=shutil.ignore_patterns("__pycache__"))
        else:
            shutil.copy(ROOT / name, copy)
    return copy


def install_and_emit(requirement, project):
    folder = project.parent
    run(sys.executable, "-m", "venv", "--without-pip", folder / "venv")
    pip = [sys.executable, "-m", "pip", "--python", folder / "venv/bin/python"]
    env = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    run(*pip, "install", "--quiet", "--no-compile", requirement, env=env, cwd=folder)
    shutil.rmtree(project)
    example = ROOT / "examples/pingpong.mlir"
    emit = [folder / "venv/bin/codegen", "emit", example, "-o", "out", "--name", "pingpong"]
    run(*emit, "--cpp", env=env, cwd=folder)
    host = ROOT / "examples/pingpong_host.c"
    run(*CC, *STRICT, "-Iout", host, "out/pingpong.c", "-o", "host", cwd=folder)
    assert run(folder / "host", 2, folder / "insts.bin") == "2 blocks: 127 words\n"
    summary = run(emit[0], "run", "insts.bin", env=env, cwd=folder)
    assert "unattached: a sink" in summary


def test_a_wheel(project, tmp_path):
    run(sys.executable, "-m", "build", "--outdir", tmp_path / "dist", project)
    (wheel,) = (tmp_path / "dist").glob("*.whl")
    data = (path for name in ("templates", "runtime_c") for path in (project / name).rglob("*"))
    wanted = {f"codegen/{path.relative_to(project).as_posix()}" for path in data if path.is_file()}
    with zipfile.ZipFile(wheel) as archive:
        assert wanted - set(archive.namelist()) == set()
    install_and_emit(wheel, project)


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_pip_install_from_git(project):
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for step in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message", "Test"]):
        run(*git, *step, cwd=project)
    install_and_emit(f"git+{project.as_uri()}", project)
