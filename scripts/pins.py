"""Pin each package that the project needs in pyproject.toml, and drop the pins of the others."""

import argparse
import re
import subprocess
import sys
import tempfile
import tomllib
from collections import Counter
from pathlib import Path

PROJECT = Path(__file__).parent.parent / "pyproject.toml"
EXPORT = "export --quiet --all-groups --all-extras --no-emit-project --no-hashes --no-annotate"


def name_of(pin):
    return pin.partition("==")[0]


def with_pins(project, pins):
    listed = "".join(f'    "{pin}",\n' for pin in pins)
    return re.sub(r"(?ms)(^constraint-dependencies = \[\n).*?^]", rf"\g<1>{listed}]", project)


def resolve(project):
    """The newest versions that this text of pyproject.toml allows, on every platform."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, PROJECT.name).write_text(project, encoding="utf-8")
        command = ["uv", *EXPORT.split(), "--no-header"]
        export = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, text=True)
    if export.returncode:
        sys.exit("These pins cannot all be met. Name the packages that may move.")
    pins = export.stdout.splitlines()
    versions = Counter(map(name_of, pins))
    # A constraint installs nothing, so it needs its marker only to choose between two versions.
    return [pin if versions[name_of(pin)] > 1 else pin.partition(" ;")[0] for pin in pins]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("packages", nargs="*", help="move these to their newest versions")
    parser.add_argument("--all", action="store_true", help="move every package")
    parser.add_argument("--check", action="store_true", help="only fail if a pin would change")
    arguments = parser.parse_args()

    project = PROJECT.read_text(encoding="utf-8")
    pins = tomllib.loads(project)["tool"]["uv"]["constraint-dependencies"]
    if unknown := set(arguments.packages) - set(map(name_of, pins)):
        parser.error(f"no pin is named {', '.join(sorted(unknown))}")
    kept = [] if arguments.all else [pin for pin in pins if name_of(pin) not in arguments.packages]
    resolved = resolve(with_pins(project, kept))
    if not arguments.check:
        PROJECT.write_text(with_pins(project, resolved), encoding="utf-8")
    elif changed := sorted(set(pins) ^ set(resolved)):
        sys.exit(f"Run `uv run --no-project scripts/pins.py`. These pins differ: {changed}")


if __name__ == "__main__":
    main()
