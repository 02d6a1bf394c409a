import subprocess
from pathlib import Path

import numpy as np
import pytest

from tests.support.server import FITLINE, environment


@pytest.fixture
def env(tmp_path):
    path = {"PATH": f"{Path(FITLINE).parent}:/usr/bin:/bin", "PYTHONUTF8": "1"}
    return environment(tmp_path / "home") | path


@pytest.fixture
def sh(tmp_path, env):
    """Runs a line of bash beside line.csv, and curve.csv, whose synthetic rows need a remedy."""
    (tmp_path / "line.csv").write_text("x,y\n1,1\n2,3\n3,2\n4,5\n5,4\n6,6\n")
    random = np.random.default_rng(0)
    x = random.uniform(1, 9, 200)
    rows = np.column_stack([x, x * x + random.normal(size=200)])
    np.savetxt(tmp_path / "curve.csv", rows, delimiter=",", header="x,y", comments="")

    def run(line, status=0):
        command = ["bash", "-o", "pipefail", "-ec", line]
        done = subprocess.run(
            command, cwd=tmp_path, env=env, stdin=subprocess.DEVNULL, capture_output=True
        )
        done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
        assert done.returncode == status, done.stderr
        assert "Traceback" not in done.stderr
        assert "Failed with" not in done.stderr
        return done

    return run
