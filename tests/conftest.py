import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from difftwin.reports.output import set_replay_commands
from support import run

# Under CI=true, Hypothesis would otherwise try the same examples for ever.
settings.register_profile(
    "difftwin", deadline=None, derandomize=False, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "difftwin"))


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("DIFFTWIN_PROGRAM", raising=False)


@pytest.fixture(scope="session")
def passing():
    return run()


@pytest.fixture(scope="session")
def failing():
    report = run("fault/loop-always-runs", tasks=("dataflow",), examples=8)
    report.failures += run("fault/poison-first-lane", tasks=("mask",), examples=2000).failures
    set_replay_commands(report, Path("out"))
    return report
