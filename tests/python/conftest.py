import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# A first call compiles, so examples have no deadline.
settings.register_profile(
    "tegula",
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("tegula")
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
os.environ.pop("TEGULA_DEVICE", None)


@pytest.fixture
def own_cache(tmp_path: Path) -> dict[str, str]:
    """The environment for a process that must not share this one's kernels and tuning."""
    return {**os.environ, "TEGULA_CACHE_DIR": str(tmp_path), "TEGULA_DEVICE": "emulated:sm_90a"}


@pytest.fixture
def all_on_tegula(monkeypatch: pytest.MonkeyPatch) -> None:
    from torch_cases import give_tegula_all

    give_tegula_all(monkeypatch)


@pytest.fixture
def lose_kernels(monkeypatch: pytest.MonkeyPatch):
    """After a call of it, every kernel that is offered seems to be still compiling."""

    def lose():
        monkeypatch.setattr("tegula._torch_offered.attempt", lambda *_, **__: None)
        monkeypatch.setattr("tegula._torch_offered.attempt_small", lambda *_: False)
        monkeypatch.setattr("tegula._background.compiler.unavailable", {"all"})

    return lose
