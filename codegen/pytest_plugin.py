"""The `npu` fixture, and options that run a test under other schedules."""

from __future__ import annotations

from collections.abc import Callable, Generator
from os import PathLike
from typing import TYPE_CHECKING, Any

import pytest

from codegen.ir.module import Input
from codegen.sim.config import SCHEDULES

if TYPE_CHECKING:
    from codegen.sim.model import Model

_MODELS = pytest.StashKey[list["Model"]]()


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("npu-codegen").addoption
    add(
        "--npu-schedule",
        choices=[*SCHEDULES, "all"],
        default="eager",
        help="the schedule of models from the npu fixture (default: eager)",
    )
    add("--npu-seeds", type=int, default=3, help="how many random schedules to try (default: 3)")


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    chosen, seeds = map(metafunc.config.getoption, ("npu_schedule", "npu_seeds"))
    if "npu" in metafunc.fixturenames and chosen != "eager":
        timings = {
            f"{name}{seed}" if name == "random" else name: {"schedule": name, "seed": seed}
            for name in SCHEDULES
            if chosen in (name, "all")
            for seed in range(max(seeds, 1) if name == "random" else 1)
        }
        metafunc.parametrize("npu", timings.values(), ids=list(timings), indirect=True)


@pytest.fixture
def npu(request: pytest.FixtureRequest) -> Callable[..., Model]:
    """Makes a `codegen.Model`. A relative path starts from the folder of the test."""
    from codegen.sim.model import Model

    models = request.node.stash.setdefault(_MODELS, [])

    def load(file: Input, **options: Any) -> Model:
        source = request.path.parent / file if isinstance(file, str | PathLike) else file
        model = Model(source, **(getattr(request, "param", {}) | options))
        models.append(model)
        return model

    return load


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, Any, Any]:
    """A test that fails shows the summary and the warnings of its last runs."""
    report = yield
    for model in item.stash.get(_MODELS, []) if report.failed else ():
        if run := model.last_run:
            report.sections.append(("NPU model", "\n".join(map(str, (run, *run.warnings)))))
    return report
