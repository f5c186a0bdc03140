"""The benchmark program."""

import argparse
import pkgutil
import re
import sys
import warnings
from importlib import import_module
from pathlib import Path

from benchmarks import report, suites
from benchmarks.data import Tables
from benchmarks.measure import Figures, contenders, measure
from benchmarks.memory import peak_memory
from benchmarks.workload import Comparison

SUITES = [module.name for module in pkgutil.iter_modules(suites.__path__)]


def run_suite(suite: str, tables: Tables, only: str, with_peers: bool) -> str:
    results: dict[Comparison, dict[str, Figures]] = {}
    for workload in import_module(f"benchmarks.suites.{suite}").workloads(tables):
        if not re.search(only, workload.name):
            continue
        factories = contenders(workload, with_peers)
        try:
            figures = measure(workload, factories)
        except FileNotFoundError as error:
            print(f"{workload.name}: skipped, {error}", file=sys.stderr)
            continue
        for comparison in workload.comparisons:
            results.setdefault(comparison, {})[workload.name] = figures
            if comparison.operation == "peak memory":
                names = [name for name in factories if name not in workload.peers or name in comparison.against]
                figures.costs["peak memory"] = {name: peak_memory(suite, workload.name, name, tables) for name in names}
        for operation, costs in figures.costs.items():
            cells = ", ".join(f"{name} {report.amount(operation, cost)}" for name, cost in costs.items())
            print(f"{workload.name}, {operation}: {cells}", file=sys.stderr)
    return "\n".join(report.table(comparison, figures) for comparison, figures in results.items())


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description="Time soop beside its peers.")
    parser.add_argument("suites", nargs="*", default=SUITES, help=f"any of {', '.join(SUITES)}; all by default")
    parser.add_argument("--tables", type=Path, help="a folder of Parquet tables with their datasets.json")
    parser.add_argument("--only", default="", metavar="PATTERN", help="only workloads whose name matches")
    parser.add_argument("--alone", action="store_true", help="leave the peers out")
    parser.add_argument("--write", action="store_true", help="put the figures into docs/performance.md")
    options = parser.parse_args()
    if options.write and (options.only or options.alone or not options.tables):
        parser.error("--write needs a whole run: --tables, and neither --only nor --alone")
    warnings.simplefilter("ignore")
    for suite in options.suites:
        text = run_suite(suite, Tables(options.tables), options.only, not options.alone)
        print(text)
        if options.write:
            report.write(suite, text)


if __name__ == "__main__":
    main()
