"""Measures how often `difftwin compare` raises an alarm: `python scripts/alarms.py [TRIALS]`.

Each benchmark runs in a process of its own, as it does for a user.
"""

import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from difftwin.reports import Report, load_report
from difftwin.reports.compare import compare_reports

_BENCH = """
import sys, time
from pathlib import Path
from difftwin import optimized
from difftwin.bench.suites import run_suites
from difftwin.implementations import Choice
from difftwin.reports.storage import report_json

def slowed(function):
    def slow(*arguments, **options):
        start = time.perf_counter()
        result = function(*arguments, **options)
        until = start + 1.3 * (time.perf_counter() - start)
        while time.perf_counter() < until:
            pass
        return result
    return slow

kind, path = sys.argv[1:]
if kind == "slowed":
    optimized.dataflow, optimized.alias = slowed(optimized.dataflow), slowed(optimized.alias)
report = run_suites(["gate"], [Choice(kind if "/" in kind else "optimized")], [], 12, lambda *_: None)
Path(path).write_bytes(report_json(report))
"""


def bench(kind: str) -> Report:
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([sys.executable, "-c", _BENCH, kind, Path(folder, "report.json")], check=True)
        return load_report(folder)


def main() -> None:
    alarms: Counter[str] = Counter()
    old = bench("same")
    for trial in range(1, int(sys.argv[1]) + 1 if sys.argv[1:] else 21):
        for kind in ("slowed", "fault/no-deduplication", "same"):
            new = bench(kind)
            alarms[kind] += any(change.is_regression for change in compare_reports(old, new))
        old = new
        print(f"alarms in {trial} trials: {dict(alarms)}", flush=True)


if __name__ == "__main__":
    main()
