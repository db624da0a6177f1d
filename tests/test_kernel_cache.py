"""Two toy engines, beside a copy of the real `core`, are edited between runs."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import tidewalk

ENGINE = """
from tidewalk.core.jit import kernel
from tidewalk.{name}.tuning.options import (
    OWN,
)
from tidewalk.shared import limits

@kernel
def total():
    return OWN + limits.SHARED
"""
FILES = {
    "__init__.py": "",
    "left/steps/sums.py": ENGINE.format(name="left"),
    "left/tuning/options.py": "OWN = 1",
    "right/steps/sums.py": ENGINE.format(name="right"),
    "right/tuning/options.py": "OWN = 2",
    "shared/limits.py": "from tidewalk.units import SHARED",
    "shared/unused.py": "",
    "units.py": "SHARED = 10",
}
SCRIPT = """
import json
from tidewalk.left.steps.sums import total as left
from tidewalk.right.steps.sums import total as right
print(json.dumps([[f(), "cached" if f.stats.cache_hits else "compiled"] for f in (left, right)]))
"""


def test_an_edit_recompiles_exactly_the_kernels_that_can_see_it(tmp_path):
    package = tmp_path / "tidewalk"
    shutil.copytree(Path(tidewalk.__file__).parent / "core", package / "core")
    environment = os.environ | {
        "PYTHONPATH": str(tmp_path),
        "PYTHONDONTWRITEBYTECODE": "1",
        "NUMBA_CACHE_DIR": str(tmp_path / "cache"),
    }

    def run_after(edits):
        for name, text in edits.items():
            (package / name).parent.mkdir(parents=True, exist_ok=True)
            (package / name).write_text(text)
        return json.loads(subprocess.check_output([sys.executable, "-c", SCRIPT], env=environment))

    assert run_after(FILES) == [[11, "compiled"], [12, "compiled"]]
    unused = {"shared/unused.py": "UNUSED = 1", "right/steps/unused.py": "UNUSED = 1"}
    edits = unused | {"left/tuning/options.py": "OWN = 3"}
    assert run_after(edits) == [[13, "compiled"], [12, "cached"]]
    assert run_after({"units.py": "SHARED = 20"}) == [[23, "compiled"], [22, "compiled"]]
