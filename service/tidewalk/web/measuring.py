"""Computes centrality in a child process, from standard input to standard output.

rustworkx keeps the GIL while it works, so in a thread it would silence a worker's heartbeats.
"""

import os
import sys
from typing import Any

from tidewalk.core.centrality import centrality
from tidewalk.core.state import State, pack, unpack
from tidewalk.errors import LimitError


def measure(task: State) -> State:
    arguments: dict[str, Any] = task.meta | task.arrays
    try:
        return State({}, {"values": centrality(**arguments)})
    except LimitError as error:
        return State({"refusal": str(error)}, {})


if __name__ == "__main__":
    os.nice(19)  # the stream comes first
    sys.stdout.buffer.write(pack(measure(unpack(sys.stdin.buffer.read()))))
