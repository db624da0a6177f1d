"""What the benchmarks share: timing, real data, and their tables in the docs."""

import os
import re
import sys
import time
from pathlib import Path

DOCS = Path(__file__).parent.parent / "docs"


def data_folder():
    """The folder of public data sets that TIDEWALK_DATA names, or None."""
    folder = os.environ.get("TIDEWALK_DATA")
    return Path(folder) if folder else None


def seconds(work, clock=time.process_time):
    """How long one call takes, in CPU seconds unless another clock is given."""
    start = clock()
    work()
    return clock() - start


def record(name, rows):
    """Print rows (dicts with the same keys) as a table. With --record, put it in the docs too."""
    lines = [list(rows[0]), ["---"] * len(rows[0]), *(row.values() for row in rows)]
    table = "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)
    print(f"\n{name}\n{table}", flush=True)
    if "--record" not in sys.argv:
        return
    block = re.compile(rf"(<!-- figures: {re.escape(name)} -->\n).*?(<!-- end -->)", re.DOTALL)
    (page,) = (page for page in DOCS.rglob("*.md") if block.search(page.read_text()))
    page.write_text(block.sub(lambda found: found[1] + table + found[2], page.read_text()))


def run(*parts):
    """Run the functions that the command line names, or all of them."""
    by_name = {part.__name__: part for part in parts}
    chosen = [word for word in sys.argv[1:] if not word.startswith("-")] or list(by_name)
    if unknown := set(chosen) - set(by_name):
        sys.exit(f"no part named {', '.join(unknown)}; there are {', '.join(by_name)}")
    for name in chosen:
        by_name[name]()
