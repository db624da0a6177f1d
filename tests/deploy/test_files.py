"""The deployment files, as the tools that will read them see them."""

import base64
import json
import shutil
import subprocess
import tomllib

import pytest
import yaml

from tests.deploy.tools import CHART, ROOT, RULES, pod_of, program, rendered, run
from tests.servers import unavailable
from tidewalk.events.schemas import CHANNELS, json_schema
from tidewalk.settings.loading import load_settings
from tidewalk.settings.worker import Settings


@pytest.fixture(scope="module")
def compose():
    command = ["docker-compose"] if shutil.which("docker-compose") else ["docker", "compose"]
    if subprocess.run(
        [program(command[0]), *command[1:], "version"], capture_output=True
    ).returncode:
        unavailable("Docker Compose is missing; see .ci/tools")
    return json.loads(run(*command, "config", "--format", "json"))


def test_every_alert_fires_in_its_case_and_keeps_quiet_otherwise():
    run("promtool", "check", "rules", RULES)
    run("promtool", "test", "rules", "tests/deploy/alerts.yml")
    cases, manual = (ROOT / "tests/deploy/alerts.yml").read_text(), ROOT / "docs/monitoring.md"
    for rule in yaml.safe_load((ROOT / RULES).read_text())["groups"][0]["rules"]:
        assert f'alertname="{rule["alert"]}"' in cases
        assert f"`{rule['alert']}`" in manual.read_text()


@pytest.mark.parametrize("values", [[], ["--set=monitoring.enabled=true,tlsSecret=tls"]])
def test_helm_lint_accepts_the_chart(values):
    assert "0 chart(s) failed" in run("helm", "lint", "--strict", CHART, *values)


def test_the_chart_holds_valid_settings_for_this_version():
    objects = rendered()
    text = objects["ConfigMap", "tidewalk"]["data"]["tidewalk.toml"]
    assert Settings(**tomllib.loads(text)).networks.keys() == {"social", "fleet"}
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert pod_of(objects)["spec"]["containers"][0]["image"] == f"tidewalk:{version}"


def test_a_rollout_is_not_called_failed_while_the_startup_probe_still_waits():
    deployment = (objects := rendered())["Deployment", "tidewalk"]["spec"]
    probe = pod_of(objects)["spec"]["containers"][0]["startupProbe"]
    waits = probe.get("initialDelaySeconds", 0) + probe["periodSeconds"] * probe["failureThreshold"]
    pulling_the_image = 300
    assert deployment["progressDeadlineSeconds"] >= waits + pulling_the_image


def test_each_install_draws_its_own_token():
    secrets = (rendered()["Secret", "tidewalk"]["data"] for _ in range(2))
    first, second = (base64.b64decode(each["TIDEWALK_HTTP_TOKEN"]) for each in secrets)
    assert first != second
    assert len(first) >= 32


def test_secrets_stay_in_the_secret_and_changing_them_restarts_the_workers():
    objects = rendered("secrets.TIDEWALK_HTTP_TOKEN=a-token-of-my-own-choice")
    stored = objects.pop(("Secret", "tidewalk"))["data"]["TIDEWALK_HTTP_TOKEN"]
    assert base64.b64decode(stored) == b"a-token-of-my-own-choice"
    assert "my-own" not in str(objects)
    assert pod_of(objects)["metadata"] != pod_of(rendered())["metadata"]


def test_an_existing_secret_serves_both_the_workers_and_the_scrape():
    objects = rendered("existingSecret=mine", "monitoring.enabled=true")
    assert ("Secret", "tidewalk") not in objects
    assert pod_of(objects)["spec"]["containers"][0]["envFrom"] == [{"secretRef": {"name": "mine"}}]
    (endpoint,) = objects["ServiceMonitor", "tidewalk"]["spec"]["endpoints"]
    assert endpoint["authorization"]["credentials"]["name"] == "mine"


def test_secrets_beside_an_existing_secret_are_refused():
    both = "--set=existingSecret=mine,secrets.TIDEWALK_KAFKA_PASSWORD=x"
    assert "not both" in run("helm", "template", CHART, both, ok=False)


def test_the_chart_ships_the_same_rules_and_dashboard():
    objects = rendered("monitoring.enabled=true")
    rules = yaml.safe_load((ROOT / RULES).read_text())
    assert objects["PrometheusRule", "tidewalk"]["spec"] == rules
    dashboard = objects["ConfigMap", "tidewalk-dashboard"]["data"]["tidewalk.json"]
    assert dashboard == (ROOT / "deploy/grafana/tidewalk.json").read_text()


def test_compose_publishes_ports_on_loopback_only(compose):
    services = compose["services"].values()
    ports = [port for service in services for port in service.get("ports", [])]
    assert {port["host_ip"] for port in ports} == {"127.0.0.1"}
    assert not any(service.get("network_mode") == "host" for service in services)


def test_compose_mounts_files_that_exist_and_valid_settings(compose):
    mounts = [each for service in compose["services"].values() for each in service["volumes"]]
    assert all((ROOT / each["source"]).exists() for each in mounts if each["type"] == "bind")
    settings = load_settings(ROOT / compose["configs"]["settings"]["file"])
    assert settings.networks.keys() == {"social", "fleet"}


def test_compose_draws_its_secrets_once_and_hands_the_token_to_the_worker(compose, tmp_path):
    def shell(*command):
        run(*(word.replace("$$", "$") for word in command), cwd=tmp_path)

    files = [tmp_path / "token/token", tmp_path / "grafana/password"]
    for file in files:
        file.parent.mkdir()
    shell(*compose["services"]["secrets"]["command"])
    token, password = (file.read_text() for file in files)
    assert token != password
    assert len(bytes.fromhex(token)) == len(bytes.fromhex(password)) == 24
    shell(*compose["services"]["secrets"]["command"])
    assert [file.read_text() for file in files] == [token, password]

    entrypoint = compose["services"]["tidewalk"]["entrypoint"]
    local = (
        word.replace("/secrets", "token").replace("exec tidewalk", "exec >seen")
        for word in entrypoint
    )
    shell(*local, "printenv", "TIDEWALK_HTTP_TOKEN")
    assert (tmp_path / "seen").read_text() == f"{token}\n"


def test_the_asyncapi_parser_reads_every_channel_without_a_warning():
    found = [program("node"), "--eval", 'require.resolve("@asyncapi/parser")']
    if subprocess.run(found, capture_output=True).returncode:
        unavailable("@asyncapi/parser is not on NODE_PATH; see .ci/tools")
    script = """
        const { Parser, fromFile } = require("@asyncapi/parser");
        fromFile(new Parser(), "schemas/asyncapi.json").parse().then((parsed) => {
          const faults = parsed.diagnostics.filter((each) => each.severity < 2);
          const titles = parsed.document?.messages().all().map((each) => each.payload().title());
          console.log(JSON.stringify({ faults, titles }));
        });
    """
    titles = [json_schema(name)["title"] for name in CHANNELS]
    assert json.loads(run("node", "--eval", script)) == {"faults": [], "titles": titles}
