"""Figures as Markdown tables, and their place in docs/performance.md."""

import re
from collections.abc import Mapping
from pathlib import Path
from statistics import geometric_mean

from benchmarks.measure import ONE_THREAD, OURS, Figures
from benchmarks.workload import Operation, Target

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


def table(target: Target, results: Mapping[str, Figures]) -> str:
    lines = heading("Workload", "soop", "Best peer", "Ratio", "Test score: soop, peer")
    ratios = []
    for name, figures in results.items():
        costs = figures.costs[target.operation]
        peers = [peer for peer in target.against or costs if peer in costs and peer not in (OURS, ONE_THREAD)]
        cells = [name, amount(target.operation, costs[OURS]), "not run", "", f"{figures.scores[OURS]:.4g}"]
        if peers:
            best = min(peers, key=costs.__getitem__)
            ratios.append(costs[best] / costs[OURS])
            cells[2:4] = f"{amount(target.operation, costs[best])}, {best}", f"{ratios[-1]:.1f}x"
            cells[3] += f" ({costs[best] / costs[ONE_THREAD]:.1f}x on one thread)" if ONE_THREAD in costs else ""
            cells[4] += f", {figures.scores[best]:.4g}"
        lines.append(row(*cells))
    summary = f"Mean **{geometric_mean(ratios):.1f}x**, lowest {min(ratios):.1f}x. " if ratios else ""
    goal = f"The goal is a mean of {target.mean:g}x and none under {target.floor:g}x."
    return "\n".join([f"### {target.title}", "", summary + goal, "", *lines, ""])


def write(suite: str, text: str) -> None:
    """Replace what stands between the suite's two marks."""
    marks = re.compile(rf"(<!-- {suite} -->\n).*?(<!-- /{suite} -->)", re.DOTALL)
    page, n_found = marks.subn(lambda found: found[1] + text + found[2], PAGE.read_text("utf-8"))
    if not n_found:
        raise SystemExit(f"{PAGE} has no <!-- {suite} --> and <!-- /{suite} --> marks")
    PAGE.write_text(page, "utf-8")
