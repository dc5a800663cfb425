import os

import pytest
from hypothesis import HealthCheck, settings

# Under CI=true, Hypothesis would otherwise try the same examples for ever.
settings.register_profile(
    "difftwin", deadline=None, derandomize=False, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "difftwin"))


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("DIFFTWIN_PROGRAM", raising=False)
