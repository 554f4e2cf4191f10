"""Every command of an installed copy works outside the checkout, and so does its CMake package."""

import os
import shutil
import sys
import zipfile

import pytest

from codegen.cli.parser import _COMMANDS
from tests.profile.overlay import assembly
from tests.support.harness import CC, ROOT, STRICT, run

SHIPPED = ("codegen", "templates", "runtime_c", "cmake", "pyproject.toml", "README.md")
USES = {
    "emit pingpong.mlir -o out --name pingpong --cpp": "",
    "txn pingpong.mlir --args 2 -o insts.bin": "",
    "disasm insts.bin": "TCT",
    "convert insts.bin -o insts.elf --format elf": "",
    "diff insts.bin insts.elf": "",
    "inspect gemm.mlir": "MM2S",
    "mlir pingpong.py": "aie.runtime_sequence",
    "run insts.elf": "unattached: a sink",
    "run gemm.mlir --args 32,64,32 --kernel gemm_kernels.c": "cycles",
    "run halo.mlir --args layers=1 --profile --samples samples.json": "6 controllers",
    "check pingpong.mlir --args 2": "safe",
    "explain gemm.mlir --args 32,64,32 --op 11": "wait for a token",
    "profile report samples.json": "efficiency",
    "profile ct --ini xrt.ini --target xcve3858 --columns 24 --asm asm -o -": "write_reg",
}
"""Each command line runs after those above it, and must print its text."""
CMAKE_LISTS = """cmake_minimum_required(VERSION 3.21)
project(user C)
find_package(NpuCodegen REQUIRED)
npu_add_sequence(pingpong pingpong.mlir)
add_executable(host pingpong_host.c)
target_link_libraries(host pingpong)
"""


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


def install_and_use(requirement, project):
    folder = project.parent
    run(sys.executable, "-m", "venv", "--without-pip", folder / "venv")
    pip = [sys.executable, "-m", "pip", "--python", folder / "venv/bin/python"]
    env = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    run(*pip, "install", "--quiet", "--no-compile", requirement, env=env, cwd=folder)
    shutil.rmtree(project)
    scripts, work = folder / "venv/bin", shutil.copytree(ROOT / "examples", folder / "work")
    assembly(work / "asm")
    for line, text in USES.items():
        assert text in run(scripts / "codegen", *line.split(), env=env, cwd=work), line
    run(*CC, *STRICT, "-Iout", "pingpong_host.c", "out/pingpong.c", "-o", "host", cwd=work)
    assert run("./host", 2, "built.bin", cwd=work) == "2 blocks: 127 words\n"
    assert (work / "built.bin").read_bytes() == (work / "insts.bin").read_bytes()

    if shutil.which("cmake"):
        env["PATH"] = f"{scripts}{os.pathsep}{env['PATH']}"
        (work / "CMakeLists.txt").write_text(CMAKE_LISTS)
        run("cmake", "-B", "build", env=env, cwd=work)
        assert f"={folder}/venv/share/cmake/" in (work / "build/CMakeCache.txt").read_text()
        run("cmake", "--build", "build", env=env, cwd=work)
        assert run("build/host", 2, "built.bin", cwd=work) == "2 blocks: 127 words\n"


def test_each_command_is_used():
    assert {line.split()[0] for line in USES} == set(_COMMANDS)


def test_a_wheel(project, tmp_path):
    run(sys.executable, "-m", "build", "--outdir", tmp_path / "dist", project)
    (wheel,) = (tmp_path / "dist").glob("*.whl")
    data = (path for name in ("templates", "runtime_c") for path in (project / name).rglob("*"))
    wanted = {f"codegen/{path.relative_to(project).as_posix()}" for path in data if path.is_file()}
    with zipfile.ZipFile(wheel) as archive:
        assert wanted - set(archive.namelist()) == set()
    install_and_use(wheel, project)


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_pip_install_from_git(project):
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for step in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message", "Test"]):
        run(*git, *step, cwd=project)
    install_and_use(f"git+{project.as_uri()}", project)
