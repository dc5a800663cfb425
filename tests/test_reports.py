"""Renderings, storage and comparison."""

import copy
import json
import os
import random
import shutil
from pathlib import Path
from xml.etree import ElementTree

import jsonschema
import pytest

from difftwin import InputError
from difftwin.bench.suites import run_suites
from difftwin.implementations import Choice
from difftwin.protocol.messages import schemas
from difftwin.reports import load_report
from difftwin.reports.compare import compare_reports
from difftwin.reports.data import Measurement
from difftwin.reports.output import set_replay_commands, write_report
from difftwin.reports.significance import mann_whitney, signed_rank
from difftwin.search.plan import Plan
from difftwin.search.runner import run_choice
from support import READ_THEN_UPDATE, ROOT, difftwin, need, program

HOSTILE = "<script>alert(1)</script> [red]x[/red] **b** [l](x) ``` |\x1b[31m\x01\ufffe]]> $\\frac$ @someone"


def run(impl="optimized", **plan):
    return run_choice(Plan(0, **{"examples": 30} | plan), Choice(impl))


@pytest.fixture(scope="module")
def passing():
    return run()


@pytest.fixture(scope="module")
def failing():
    report = run("fault/loop-always-runs", tasks=("dataflow",), examples=8)
    report.failures += run("fault/poison-first-lane", tasks=("mask",), examples=2000).failures
    set_replay_commands(report, Path("out"))
    return report


def test_a_report_reads_back_whole(failing):
    write_report(failing, Path("out"))
    assert load_report("out") == failing
    jsonschema.validate(json.loads(Path("out/report.json").read_text()), schemas()["report"])
    suite = ElementTree.parse("out/junit.xml").find("testsuite")
    assert (int(suite.get("tests")), int(suite.get("failures"))) == (len(suite), 1 + len(failing.failures))
    assert Path("out/report.md").read_text().startswith("## difftwin: FAILED")


def test_the_stored_files_of_format_version_1_still_open():
    folder = ROOT / "tests/formats/v1"
    report = load_report(folder)
    assert report.failures[0].input == next(folder.glob("failures/*")).read_text() and report.compared
    assert difftwin("run", folder / "corpus.jsonl", folder / "failures").returncode == 0
    baseline = load_report(folder / "baseline.json")
    assert [each.work for each in baseline.measurements[:2]] == [936, 239] and compare_reports(baseline, baseline) == []
    known = ["--known", folder / "known.toml", "--impl", "fault/domain-defines"]
    assert difftwin("run", folder / "failures", "--only", "dataflow", *known).returncode == 0


def test_users_text_stays_text():
    Path("m.jsonl").write_text('{"n":1,"mask":[-1]}')
    done = difftwin("run", "m.jsonl", "--command", program("crash", HOSTILE), "--out", "out")
    assert "[red]x[/red]" in done.stdout and "\\x1b[31m" in done.stdout
    texts = {name: Path("out", name).read_text() for name in ("report.html", "report.md", "junit.xml")}
    assert not any(mark in text for text in [*texts.values(), done.stdout] for mark in "\x1b\x01\ufffe")
    assert "<script" not in texts["report.html"] and "&lt;script&gt;alert(1)" in texts["report.html"]
    assert "<script>alert(1)" in "".join(ElementTree.fromstring(texts["junit.xml"]).itertext())
    outside_fences = "".join(texts["report.md"].split("\n````")[::2])
    assert not any(active in outside_fences for active in ("<script", "**b**", "[l](x)", "@someone"))
    Path("m.hlo").write_text(READ_THEN_UPDATE.replace("model.py", HOSTILE.replace("\\", "")))
    explained = difftwin("explain", "m.hlo").stdout
    assert "[red]x[/red]" in explained and "\x1b" not in explained


def test_only_our_own_files_are_ever_replaced_or_removed(passing, failing):
    Path("out/failures").mkdir(parents=True)
    for name in ("out/report.md", "out/failures/mine.hlo"):
        Path(name).write_text("mine")
    write_report(copy.deepcopy(failing), Path("out"))
    edited = next(Path("out/failures").glob("mask*"))
    edited.write_text("mine")
    write_report(passing, Path("out"))
    assert {path.name for path in Path("out/failures").iterdir()} == {"mine.hlo", edited.name}
    assert Path("out/report.md.kept1").read_text() == "mine"


def test_a_failed_write_leaves_the_old_report(passing, failing, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    write_report(passing, Path("out"))
    monkeypatch.setattr(os, "replace", full)
    with pytest.raises(InputError, match="No space left"):
        write_report(failing, Path("out"))
    assert load_report("out") == passing and not list(Path("out").rglob("*.tmp"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"format": "difftwin-report", "ver', "line 1, column .*damaged"),
        ('{"format": "difftwin-report", "version": 2}', "newer"),
        ('{"format": "difftwin-report", "version": 1, "rows": [7]}', r"damaged.*rows\[0\]"),
        ("[]", "not a difftwin report"),
    ],
)
def test_a_damaged_or_newer_report(text, message):
    Path("r.json").write_text(text)
    with pytest.raises(InputError, match=f"r.json: .*{message}"):
        load_report("r.json")


def regressions(old, new):
    return {change.kind for change in compare_reports(old, new) if change.is_regression}


def test_compare_sees_failures_and_coverage(passing, failing):
    assert regressions(passing, passing) == set()
    assert regressions(passing, failing) >= {"new failure", "coverage lost"}
    assert "fixed failure" in {change.kind for change in compare_reports(failing, passing)}
    narrower = copy.deepcopy(passing)
    del narrower.rows[0].keys["uses"]
    assert regressions(passing, narrower) == {"coverage lost"}


def timed(report, command, tested=1, reference=1, machine=1, yardstick=1, rounds=12, seed=0, workloads=("w",)):
    """The rounds of a `run` have cases of their own, some ten times as slow as others."""
    report, noise = copy.deepcopy(report), random.Random(seed)
    usual = [machine * (1 + k % 10 * (command == "run")) for k in range(rounds)]
    report.command, report.measurements = command, []
    for workload in workloads:
        for side, factor in (("reference", reference), ("tested", tested if workload == "w" else 1)):
            seconds = [factor * each * noise.uniform(0.98, 1.02) for each in usual]
            speeds = [machine * yardstick] * rounds
            report.measurements.append(Measurement(workload, "j", side, 1, "", seconds, speeds))
    return report


@pytest.mark.parametrize("command", ["bench", "run"])
@pytest.mark.parametrize(
    ("change", "blamed"),
    [
        ({"tested": 1.3}, ["tested"]),
        ({"reference": 1.3}, ["reference"]),
        ({"tested": 1.3, "reference": 1.3}, ["reference", "tested"]),
        ({"tested": 1.3, "machine": 0.6}, ["tested"]),
        ({"tested": 1.05}, []),
        ({"tested": 2, "rounds": 3}, []),
        ({"machine": 2}, []),
        ({"yardstick": 0.8}, []),
        ({"reference": 0.5}, []),
        ({"tested": 0}, []),
    ],
    ids=str,
)
def test_time_must_rise_by_much_and_significantly(passing, command, change, blamed):
    old, new = timed(passing, command, rounds=change.get("rounds", 12)), timed(passing, command, seed=1, **change)
    found = [(each.kind, each.text.partition(":")[0]) for each in compare_reports(old, new) if each.is_regression]
    assert found == [("time up", f"j, {side}") for side in blamed]


@pytest.mark.parametrize(("factor", "alarm"), [(1.4, False), (1.7, True)])
def test_one_workload_of_many_must_rise_by_more(passing, factor, alarm):
    old, new = (timed(passing, "bench", tested, workloads="wabcdefg") for tested in (1, factor))
    assert [change.text[:12] for change in compare_reports(old, new)] == ["w, j, tested"] * alarm


def test_time_on_another_machine_or_other_inputs_is_no_regression(passing):
    old, elsewhere, other = (timed(passing, "bench", tested) for tested in (1, 2, 2))
    elsewhere.machine["cores"] += "0"
    other.measurements[1].inputs = "1"
    for new, note in ((elsewhere, "different machines"), (other, "inputs differ")):
        assert regressions(old, new) == set() and note in compare_reports(old, new)[-1].text


def test_the_signed_rank_test_against_tabled_values():
    assert signed_rank(range(1, 11)) == pytest.approx(2 / 1024)
    assert signed_rank([-1, 2, 3, 4, 5, 6, -7, 8, 9, 10]) == pytest.approx(0.0488, abs=1e-4)
    assert signed_rank([0, 0]) == signed_rank([1, -1] * 30) == 1 and signed_rank(range(-20, 60)) < 1e-6


def test_mann_whitney_against_tabled_values():
    assert mann_whitney(range(5), range(5, 10)) == pytest.approx(2 / 252)
    assert mann_whitney([1, 2, 4], [3, 5, 6]) == pytest.approx(0.2)
    assert mann_whitney([1] * 50, [1] * 50) == 1 and mann_whitney(range(50), range(25, 75)) < 1e-6


def test_the_baseline_holds_and_catches_a_worklist_without_its_set():
    baseline = load_report(ROOT / "reports/baseline.json")
    same, slow = (
        run_suites(["gate"], [Choice(name)], [], 1, lambda *_: None) for name in ("optimized", "fault/no-deduplication")
    )
    assert compare_reports(baseline, same) == [], "run: difftwin bench --baseline reports/baseline.json"
    assert regressions(baseline, slow) == {"work up"}
    runs = (run(name, tasks=("dataflow",), examples=200) for name in ("optimized", "fault/no-deduplication"))
    assert "work up" in regressions(*runs)


def test_two_builds_on_a_users_file_and_a_history():
    Path("m.hlo").write_text(READ_THEN_UPDATE)
    difftwin("bench", "m.hlo", "--impl", "optimized", "--impl", "reference", "--rounds", "2", "--out", "all/1")
    assert {each.side for each in load_report("all/1").measurements} == {"old", "new"} and load_report(
        "all/1"
    ).exit_status == 1
    shutil.copytree("all/1", "all/2")
    assert difftwin("compare", "all/1", "all/2").returncode == 0
    assert difftwin("compare", "all").returncode == 0 and "<img" in Path("difftwin-out/history.html").read_text()


def test_the_page_in_chromium(passing, failing):
    need(shutil.which("chromium"), "chromium")
    try:
        from playwright.sync_api import sync_playwright
    except ImportError:
        need(False, "playwright")
    failing = copy.deepcopy(failing)
    failing.failures[0].stderr = HOSTILE
    flags = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    with sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=shutil.which("chromium"), args=flags).new_page()
        problems = []
        for event in ("console", "pageerror", "dialog", "requestfailed"):
            page.on(event, lambda problem: problems.append(problem))
        for word, report in (("PASSED", passing), ("FAILED", failing)):
            write_report(report, Path(word))
            page.goto(Path(word, "report.html").absolute().as_uri())
            assert page.inner_text("h1") == word
            assert page.evaluate(
                "document.images.length > 1 && [...document.images].every(image => image.naturalWidth)"
            )
            backgrounds = set()
            for scheme, width in (("light", 1200), ("dark", 360)):
                page.emulate_media(color_scheme=scheme)
                page.set_viewport_size({"width": width, "height": 800})
                assert page.evaluate("document.documentElement.scrollWidth") <= width
                backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
            assert len(backgrounds) == 2
        assert "<script>alert(1)</script>" in page.inner_text("main") and page.locator(".lanes span").count() == 2
        assert problems == []
