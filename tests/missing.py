"""A missing package fails the tests that need it, unless it is optional or the run cannot install anything."""

import os
import re
import sys

import pytest

OPTIONAL = {"cuml", "torch", "sentence_transformers", *(["cupy"] if sys.platform != "linux" else [])}


def is_offline():
    """`make gpu-check` says so: it takes a machine with a GPU as it is."""
    return os.environ.get("GPUCLUST_TEST_OFFLINE") == "1"


def _judged(report, where):
    text = str(report.longrepr) if report.longrepr else ""
    skipped_for = report.skipped and re.search(r"could not import \\?'(\w+)", text)
    if skipped_for and skipped_for[1] not in OPTIONAL and not is_offline():
        report.outcome, report.longrepr = "failed", f"the tests need {skipped_for[1]}, which `make test` installs"
    failed_for = report.failed and re.search(r"^E +ModuleNotFoundError: No module named '(\w+)'", text, re.MULTILINE)
    if failed_for and is_offline() and failed_for[1] not in ("gpuclust", "tests", "bench"):
        report.outcome, report.longrepr = "skipped", (str(where), 0, f"{failed_for[1]} is not installed")
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return _judged((yield), collector.path)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return _judged((yield), item.path)
