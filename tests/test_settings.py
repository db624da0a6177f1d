import pytest

from tidewalk.errors import InputError
from tidewalk.settings.loading import load_settings

FLEET = "[spaces.fleet]\nradius = 50\nmax_gap = 300\n"


@pytest.fixture
def settings_from(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def load(text, **flags):
        (tmp_path / "tidewalk.toml").write_text(text)
        return load_settings(**flags)

    return load


def test_variables_override_the_file_and_flags_override_both(settings_from, monkeypatch):
    monkeypatch.setenv("TIDEWALK_KAFKA", "variable:1")
    monkeypatch.setenv("TIDEWALK_HTTP_PORT", "2")
    monkeypatch.setenv("TIDEWALK_SPACES__FLEET__RADIUS", "75")
    settings = settings_from(
        f'kafka = "file:1"\nhttp_port = 1\n{FLEET}', kafka="flag:1", redis=None
    )
    assert (settings.kafka, settings.http_port) == ("flag:1", 2)
    assert (settings.spaces["fleet"].radius, settings.spaces["fleet"].max_gap) == (75, 300)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[spaces.fleet]\nradius = 50", "spaces.fleet.max_gap: Field required"),
        (FLEET + "raduis = 5", "no setting named spaces.fleet.raduis"),
        (FLEET.replace("50", "-1"), "spaces.fleet.radius"),
        (FLEET + "[graphs.fleet]", "both a graph and a space"),
        ('[graphs."a.b"]', "graphs.a.b"),
        ('[graphs.g]\nfollows = "fleet"', "not a space"),
        ('[graphs.g]\nformat = "avro"', "needs schema_registry"),
        ('[graphs.g]\nformat = "gtfs-realtime"', "only a space"),
        (FLEET + 'fields = { route = "a" }', "fields has 'route', which is none of id"),
        (FLEET + 'format = "gtfs-realtime"\nsame = ["route"]', "no 'route'; it has .*route_id"),
        (FLEET + 'where = "speed <"', "spaces.fleet.where: 'speed <' is no condition"),
        (FLEET + 'exclude = "port.geojson"', "spaces.fleet.exclude: cannot read port.geojson"),
        (FLEET + 'include = "tidewalk.toml"', "cannot read tidewalk.toml as GeoJSON"),
        ('[graphs.g]\nfields = { src = "a" }', "graphs.g.fields.src"),
        ('kafka = "http://broker"', "HOST:PORT"),
        ('redis = "hunter2@localhost"', "redis://"),
        ('kafka = "localhost:99999"', "HOST:PORT"),
        ('redis = "redis://:hunter2/x@localhost"', "percent-encoded"),
        ('schema_registry = "user:hunter2@localhost"', "schema_registry"),
        ('schema_registry = "http://user:hunter2/x@localhost"', "percent-encoded"),
        ('kafka_password = "hunter2"', "go together"),
        ("kafka = ", "not valid TOML"),
    ],
)
def test_a_wrong_setting_is_named_in_one_line_without_secrets(settings_from, text, words):
    with pytest.raises(InputError, match=words) as refusal:
        settings_from(text)
    assert "\n" not in str(refusal.value) and "hunter2" not in str(refusal.value)
