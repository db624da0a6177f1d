import urllib.request

import pytest
import trustme
from cryptography.hazmat.primitives import serialization as forms

from scripts import brokers
from tests.site import Site

SECRET = "hunter2-hunter2"


@pytest.fixture(scope="module")
def guarded(local_programs, tmp_path_factory):
    """Kafka with TLS, client certificates and SASL, and Redis with TLS and a password."""
    folder, authority = tmp_path_factory.mktemp("guarded"), trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    issued = authority.issue_cert("127.0.0.1")
    issued.private_key_and_cert_chain_pem.write_to_path(folder / "both.pem")
    ports = {protocol: brokers.free_port() for protocol in ("SSL", "SASL_SSL", "redis")}
    redis_port = ports.pop("redis")
    login = "org.apache.kafka.common.security.{}LoginModule required {};".format
    settings = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": pkcs8(issued, folder),
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": folder / "ca.pem",
        "listener.name.ssl.ssl.client.auth": "required",
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512",
        "listener.name.sasl_ssl.plain.sasl.jaas.config": login(
            "plain.Plain", f'user_me="{SECRET}"'
        ),
        "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": login("scram.Scram", ""),
    }
    scram = ["--add-scram", f"SCRAM-SHA-512=[name=me,password={SECRET}]"]
    tls = ["--tls-port", redis_port, "--tls-auth-clients", "no", "--requirepass", SECRET]
    tls += ["--tls-cert-file", folder / "both.pem", "--tls-key-file", folder / "both.pem"]
    with (
        brokers.Kafka(folder / "kafka", None, ports, settings, scram) as kafka,
        brokers.Redis(folder / "redis", options=tls) as redis,
    ):
        yield folder, ports, kafka.address, redis_port, redis.port


def pkcs8(issued, folder):
    key = forms.load_pem_private_key(issued.private_key_pem.bytes(), None)
    text = key.private_bytes(forms.Encoding.PEM, forms.PrivateFormat.PKCS8, forms.NoEncryption())
    (folder / "kafka.pem").write_bytes(text + issued.cert_chain_pems[0].bytes())
    return folder / "kafka.pem"


@pytest.fixture
def secure_site(guarded, tmp_path):
    folder, ports, plain_kafka, tls_port, plain_port = guarded
    with Site(tmp_path, plain_kafka, f"redis://:{SECRET}@127.0.0.1:{plain_port}") as site:
        site.configure(
            kafka=f"127.0.0.1:{ports['SASL_SSL']}",
            kafka_tls=True,
            kafka_ca_file=str(folder / "ca.pem"),
            kafka_username="me",
            kafka_password=SECRET,
            redis=f"rediss://:{SECRET}@127.0.0.1:{tls_port}?ssl_ca_certs={folder / 'ca.pem'}",
        )
        yield site


def test_a_worker_runs_over_tls_and_sasl_and_shows_no_secret(secure_site):
    site = secure_site
    site.configure(kafka_sasl_mechanism="SCRAM-SHA-512")
    name = site.graph()
    worker = site.start()
    site.wait_status(name, phase="running")
    site.send(name, [{"source": 1, "target": 2}])
    site.wait(lambda: site.status(name).get("checkpoint_at"))
    assert site.latest(name, "embeddings").keys() == {"1", "2"}
    pages = [
        urllib.request.urlopen(worker.url.rstrip("/") + path).read() for path in ("/", "/metrics")
    ]
    assert SECRET not in f"{worker.log}{site.run('status', '--json')}{pages}"


def test_plain_sign_in_and_client_certificates_work(secure_site, guarded):
    site, (folder, ports, *_) = secure_site, guarded
    name = site.graph()
    site.create_topic(site.input_topic(name))
    site.send(name, [{"source": 1, "target": 2}])
    assert '"source": 1' in site.run("tail", name, "edges", "-n", 1)
    del site.settings["kafka_username"], site.settings["kafka_password"]
    site.configure(kafka=f"127.0.0.1:{ports['SSL']}")
    assert "cannot reach Kafka" in site.run("tail", name, "edges", "-n", 1, ok=False)
    site.configure(kafka_cert_file=str(folder / "both.pem"))
    assert '"source": 1' in site.run("tail", name, "edges", "-n", 1)


@pytest.mark.parametrize(
    ("setting", "spoil", "words"),
    [
        ("kafka_password", lambda old: old + "!", "refuses the sign-in"),
        ("kafka_ca_file", None, "kafka_ca_file"),
        ("redis", lambda old: old.replace(SECRET, SECRET + "x"), "refuses the user or password"),
        ("redis", lambda old: old.partition("?")[0], "certificate verify failed"),
    ],
)
def test_a_wrong_password_or_an_unknown_authority_is_one_line(secure_site, setting, spoil, words):
    site = secure_site
    old = site.settings.pop(setting)
    site.configure(**({setting: spoil(old)} if spoil else {}))
    name = site.graph()
    command = ["status"] if setting == "redis" else ["tail", name, "embeddings"]
    (line,) = site.run(*command, ok=False).splitlines()
    assert words in line and SECRET not in line
