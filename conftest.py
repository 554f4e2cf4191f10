import gc
import os

import pytest
from hypothesis import HealthCheck, Phase, settings

pytest.register_assert_rewrite("tests.support", "tests.firmware.emulator")

# The same examples in every run. HYPOTHESIS_PROFILE=long draws many more, and new ones, and
# shrinks a failure.
_COMMON = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile(
    "quick", derandomize=True, phases=[Phase.explicit, Phase.generate], **_COMMON
)
settings.register_profile("long", derandomize=False, max_examples=2000, **_COMMON)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


@pytest.hookimpl(tryfirst=True)  # Selecting by marker comes afterwards.
def pytest_collection_modifyitems(config, items):
    for item in items:
        if item.path.is_relative_to(config.rootpath / "tests/sim"):
            item.add_marker("model")


def pytest_collection_finish():
    gc.freeze()  # The modules and the tests stay, so no collection need walk them.


@pytest.fixture(autouse=True)
def private_cache(tmp_path_factory, monkeypatch):
    base = tmp_path_factory.getbasetemp()
    shared = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    monkeypatch.setenv("CODEGEN_CACHE_DIR", str(shared / "cache"))
    monkeypatch.setenv("CODEGEN_TRACEBACK", "1")
