"""Draws the plots of `docs/figures.md`: `python scripts/plot_figures.py REPORT`, after `bench --suite all`."""

import sys
from pathlib import Path

from msgspec.structs import replace

from difftwin.reports import load_report
from difftwin.reports.plots import plots_svg, report_plots

PLOTS = {
    "worklist.svg": ("XLA's worklist change", ("",), "instructions"),
    "mask-cache.svg": ("LLVM's mask cache", ("16 lanes", "256 lanes"), "questions"),
}
"""For each file: how the name of its group starts, how the titles of its plots start, and its x axis."""


def main() -> None:
    report = load_report(sys.argv[1])
    for name, (group, starts, x_label) in PLOTS.items():
        chosen = replace(report, measurements=[each for each in report.measurements if each.group.startswith(group)])
        timed = [plot for plot in report_plots(chosen) if plot.y_label == "seconds"]
        plots = [plot for plot in timed if plot.title.startswith(starts)]
        for plot in plots:
            plot.title, plot.x_label = plot.title.partition(",")[0], x_label
        (Path(__file__).parent.parent / "docs" / name).write_bytes(plots_svg(plots, 2))


if __name__ == "__main__":
    main()
