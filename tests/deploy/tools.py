"""The programs that judge the deployment files. `.ci/tools` installs them."""

import shutil
import subprocess
from pathlib import Path

import yaml

from tests.servers import unavailable

ROOT = Path(__file__).parents[2]
CHART = "deploy/helm/tidewalk"
RULES = "deploy/prometheus/rules.yml"


def program(name):
    return shutil.which(name) or unavailable(f"{name} is not on PATH; see .ci/tools")


def run(name, *arguments, ok=True, cwd=ROOT):
    command = [program(name), *map(str, arguments)]
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=120)
    assert (done.returncode == 0) == ok, done.stdout + done.stderr
    return done.stdout if ok else done.stderr


def rendered(*values):
    """The chart's objects by kind and name."""
    text = run("helm", "template", "tidewalk", CHART, *(f"--set={each}" for each in values))
    objects = filter(None, yaml.safe_load_all(text))
    return {(each["kind"], each["metadata"]["name"]): each for each in objects}


def pod_of(objects):
    return objects["Deployment", "tidewalk"]["spec"]["template"]
