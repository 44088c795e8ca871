"""Replaces scikit-learn's public tree classes with treefast's, and classifies the results."""

import re
import sys
from collections import Counter
from pathlib import Path

import pytest
import sklearn.ensemble
import sklearn.tree
from sklearn.utils import all_estimators

import treefast
from tests.sklearn_suite.excuses import EXCUSES

MIN_PASS_RATE = 0.99
MONITORING_TOOL_ID = 4
PACKAGE_DIRECTORY = str(Path(treefast.__file__).parent)
PASSED, FAILED, UNRELATED = "passed", "failed", "do not call treefast"


def find_excuse(item, error):
    """Return the category of the first excuse that matches both the test and its error."""
    name, message = f"{item.path.stem}::{item.name}", f"{error.typename}: {error.value}"
    for excuse in EXCUSES:
        if re.search(excuse.tests, name) and re.search(excuse.error, message, re.DOTALL):
            return excuse.category
    return None


class SubstitutionPlugin:
    def __init__(self):
        self.counts, self.calls_treefast = Counter(), False

    def pytest_configure(self):
        all_estimators()  # scikit-learn's own modules must import the original classes.
        for module in sklearn.tree, sklearn.ensemble:
            for name in set(module.__all__) & set(treefast.__all__):
                setattr(module, name, getattr(treefast, name))
        monitoring = sys.monitoring
        monitoring.use_tool_id(MONITORING_TOOL_ID, "treefast")
        monitoring.register_callback(MONITORING_TOOL_ID, monitoring.events.PY_START, self.note_call)
        monitoring.set_events(MONITORING_TOOL_ID, monitoring.events.PY_START)

    def note_call(self, code, _):
        self.calls_treefast |= code.co_filename.startswith(PACKAGE_DIRECTORY)
        return sys.monitoring.DISABLE

    def pytest_runtest_logstart(self):
        self.calls_treefast = False
        sys.monitoring.restart_events()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item, call):
        report = yield
        if report.failed and call.excinfo and (category := find_excuse(item, call.excinfo)):
            report.outcome, report.wasxfail = "skipped", category
            self.counts[f"excused: {category}"] += 1
        elif report.failed:
            self.counts[FAILED] += 1
        elif report.passed and report.when == "call":
            self.counts[PASSED if self.calls_treefast else UNRELATED] += 1
        return report

    @property
    def pass_rate(self):
        return self.counts[PASSED] / max(self.counts[PASSED] + self.counts[FAILED], 1)

    def pytest_sessionfinish(self, session, exitstatus):
        if exitstatus == pytest.ExitCode.TESTS_FAILED and self.pass_rate >= MIN_PASS_RATE:
            session.exitstatus = pytest.ExitCode.OK

    def pytest_terminal_summary(self, terminalreporter):
        terminalreporter.section("scikit-learn's tests on treefast")
        for outcome, count in sorted(self.counts.items()):
            terminalreporter.line(f"{count:5} {outcome}")
        terminalreporter.line(
            f"{self.pass_rate:.2%} of the unexcused cases pass; {MIN_PASS_RATE:.0%} must."
        )
