"""Figures as Markdown tables, and their place in docs/performance.md."""

import math
import re
from collections.abc import Mapping
from pathlib import Path
from statistics import geometric_mean

from benchmarks.measure import ONE_THREAD, OURS, Figures
from benchmarks.workload import Comparison, Operation

PAGE = Path(__file__).resolve().parent.parent / "docs" / "performance.md"


def amount(operation: Operation, cost: float) -> str:
    if operation in ("model size", "peak memory"):
        return f"{cost / 1e6:,.1f} MB"
    unit, scale = ("s", 1) if cost >= 1 else ("ms", 1e3) if cost >= 1e-3 else ("µs", 1e6)
    return f"{cost * scale:.3g} {unit}"


def row(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


def heading(*titles: str) -> list[str]:
    return [row(*titles), row(*["---"] * len(titles))]


def table(comparison: Comparison, results: Mapping[str, Figures]) -> str:
    lines = heading("Workload", "soop", "Best peer", "Ratio", "Test score: soop, peer")
    ratios = []
    for name, figures in results.items():
        costs = figures.costs[comparison.operation]
        peers = [peer for peer in comparison.against or costs if peer in costs and peer not in (OURS, ONE_THREAD)]
        cells = [name, amount(comparison.operation, costs[OURS]), "not run", "", f"{figures.scores[OURS]:.4g}"]
        if peers:
            best = min(peers, key=costs.__getitem__)
            ratios.append(costs[best] / costs[OURS])
            cells[2:4] = f"{amount(comparison.operation, costs[best])}, {best}", f"{ratios[-1]:.1f}x"
            cells[3] += f" ({costs[best] / costs[ONE_THREAD]:.1f}x on one thread)" if ONE_THREAD in costs else ""
            cells[4] += "" if math.isnan(figures.scores[best]) else f", {figures.scores[best]:.4g}"
        lines.append(row(*cells))
    summary = f"Mean **{geometric_mean(ratios):.1f}x**, lowest {min(ratios):.1f}x." if ratios else ""
    return "\n".join([f"### {comparison.title}", "", summary, "", *lines, ""])


def write(suite: str, text: str) -> None:
    """Replace what stands between the suite's two marks."""
    marks = re.compile(rf"(<!-- {suite} -->\n).*?(<!-- /{suite} -->)", re.DOTALL)
    page, n_found = marks.subn(lambda found: found[1] + text + found[2], PAGE.read_text("utf-8"))
    if not n_found:
        raise SystemExit(f"{PAGE} has no <!-- {suite} --> and <!-- /{suite} --> marks")
    summary = re.compile(r"(<!-- summary -->\n).*?(<!-- /summary -->)", re.DOTALL)
    PAGE.write_text(summary.sub(lambda found: found[1] + _summary(page) + found[2], page), "utf-8")


def _summary(page: str) -> str:
    lines = heading("Against the best peer", "Mean", "Lowest")
    for title, mean, lowest in re.findall(r"### (.*)\n\nMean \*\*(.*?)\*\*, lowest (\S*x)", page):
        anchor = re.sub(r"[^\w -]", "", title).lower().replace(" ", "-")
        lines.append(row(f"[{title}](#{anchor})", mean, lowest))
    return "\n".join([*lines, ""])
