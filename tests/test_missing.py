import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize(("offline", "outcome"), [("", "2 failed, 1 error"), ("1", "3 skipped")])
def test_a_missing_package_skips_only_the_offline_run(tmp_path, offline, outcome):
    (tmp_path / "test_module.py").write_text("import absent_package")
    (tmp_path / "test_bodies.py").write_text(
        "import pytest\ndef test_a(): import absent_package\ndef test_b(): pytest.importorskip('absent_package')"
    )
    settings = {"GPUCLUST_TEST_OFFLINE": offline, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    env = os.environ | settings | {"PYTHONPATH": str(Path(__file__).parents[1])}
    command = [sys.executable, "-m", "pytest", "-q", "-p", "tests.missing", "--continue-on-collection-errors"]
    assert outcome in subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True).stdout
