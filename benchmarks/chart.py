"""Draws the README's chart from the untuned tables in docs/performance.md."""

import re

from matplotlib.figure import Figure

from benchmarks.report import PAGE
from benchmarks.suites.untuned import PREFIX

SHOWN = {
    "One tree, fit": "Decision tree",
    "Random forest, fit": "Random forest",
    "Extra trees, fit": "Extra trees",
    "Histogram boosting, fit": "Histogram boosting",
    "Exact gradient boosting, fit": "Gradient boosting",
    "AdaBoost, fit": "AdaBoost",
    "Kernel SVM, fit": "Kernel SVM",
    "Linear SVM and logistic regression, fit": "Linear SVM, logistic",
}
TICKS = (1, 2, 5, 10, 20, 50, 100)
GREEN, GREY = "#1b7f4b", "#555555"


def ratios(title: str) -> tuple[float, list[float]]:
    """The mean of a table, and each of its rows."""
    section = PAGE.read_text("utf-8").split(f"### {PREFIX}{title}\n")[1].split("\n#")[0]
    mean, *each = map(float, re.findall(r"(?:Mean \*\*|\| )([\d.]+)x", section))
    return mean, each


def main() -> None:
    figure = Figure((7.5, 3.3), layout="constrained")
    ax = figure.subplots()
    for place, title in enumerate(SHOWN):
        mean, each = ratios(title)
        ax.plot(each, [place] * len(each), "o", color=GREEN, alpha=0.35, markersize=6, markeredgewidth=0)
        ax.plot(mean, place, "|", color="black", markersize=14, markeredgewidth=2)
        ax.text(1.01, place, f"{mean:.1f}x", transform=ax.get_yaxis_transform(), va="center", weight="bold")
    ax.axvline(1, color=GREY, linewidth=1)
    ax.set_xscale("log")
    ax.set_xticks(TICKS, [f"{tick}x" for tick in TICKS])
    ax.set_yticks(range(len(SHOWN)), SHOWN.values())
    ax.set_xlabel("A dot is one workload, and the mark their geometric mean", color=GREY)
    ax.set_title("How many times faster soop fits than its fastest peer", loc="left")
    ax.tick_params(which="both", length=0)
    ax.grid(axis="x", color="#e5e5e5")
    ax.spines[:].set_visible(False)
    ax.invert_yaxis()
    figure.savefig(PAGE.parent / "images" / "speed.png", dpi=130)


if __name__ == "__main__":
    main()
