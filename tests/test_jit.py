import re
from pathlib import Path

import tidewalk

SOURCE = Path(tidewalk.__file__).parent
# An import of numba, or one of its internals that can be reached without one.
NUMBA = re.compile(
    r"(from|import) numba\b|\b(_nrt|no_cpython_wrapper|forceinline|get_call_template)\b"
)


def test_only_one_module_touches_numba():
    users = [path for path in SOURCE.rglob("*.py") if NUMBA.search(path.read_text())]
    assert users == [SOURCE / "core" / "jit.py"]
