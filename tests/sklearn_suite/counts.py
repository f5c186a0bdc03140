"""Counts a run's outcomes by module, and finds the entries of the list that excused nothing."""

import re
from collections import Counter, defaultdict
from pathlib import Path

import pytest

from tests.sklearn_suite.excuses import KINDS, VERSION, load_excuses
from tests.sklearn_suite.modules import MODULES

PAGE = Path(__file__).parents[2] / "docs" / "compatibility.md"
COLUMNS = ("passed", "passed without fitting soop", *KINDS, "skipped by scikit-learn")


class OutcomeCounter:
    def __init__(self, config):
        self.config, self.excuses = config, load_excuses()
        self.counts, self.needed = defaultdict(Counter), set()

    def pytest_runtest_logreport(self, report):
        if report.when != "call" and not report.skipped:
            return
        facts = dict(report.user_properties)
        excuses = [excuse for excuse in self.excuses if excuse.covers(facts["module"], facts["test"])]
        if report.passed:
            outcome = "passed" if facts["fits soop"] else "passed without fitting soop"
        elif report.failed:
            outcome = "failed"
        elif excuses and (hasattr(report, "wasxfail") or excuses[0].kind == "download"):
            outcome = excuses[0].kind
            self.needed.update(excuses)
        else:
            outcome = "skipped by scikit-learn"
        self.counts[facts["module"]][outcome] += 1

    def needless(self):
        if self.config.option.keyword or self.config.option.maxfail:
            return []
        return [excuse for excuse in self.excuses if excuse.module in self.counts and excuse not in self.needed]

    def table(self):
        rows = {MODULES[short]: self.counts[short] for short in MODULES if short in self.counts}
        lines = [("Module", *(column.capitalize() for column in COLUMNS)), ["---"] * (len(COLUMNS) + 1)]
        for name, counts in {**rows, "All": sum(rows.values(), Counter())}.items():
            short = name.removeprefix("sklearn.").replace("tests.", "").replace("ensemble._hist", "hist")
            lines.append((short, *(f"{counts[column]:,}" for column in COLUMNS)))
        return "".join(f"| {' | '.join(line)} |\n" for line in lines)

    def pytest_sessionfinish(self, session):
        if self.needless() and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED
        if self.config.option.write_counts and session.exitstatus == pytest.ExitCode.OK:
            marks = re.compile(rf"(<!-- {VERSION} -->\n).*?(<!-- /{VERSION} -->)", re.DOTALL)
            page = marks.sub(lambda found: found[1] + self.table() + found[2], PAGE.read_text("utf-8"))
            PAGE.write_text(page, "utf-8")

    def pytest_terminal_summary(self, terminalreporter):
        terminalreporter.write(self.table())
        for excuse in self.needless():
            terminalreporter.write_line(f"Listed, but nothing that it covers fails: {excuse.module} {excuse.pattern}")
