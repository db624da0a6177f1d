import asyncio
import base64
import itertools
import json
import ssl
import subprocess
import sys
import threading
import time
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from scripts import brokers
from tests.registry import running_registry
from tests.site import Site
from tidewalk.errors import TidewalkError
from tidewalk.events.registry import Registry
from tidewalk.settings.worker import Settings
from tidewalk.storage.kafka.client import Kafka
from tidewalk.storage.redis.client import connect

SECRET = "hunter2-hunter2"


@pytest.fixture(scope="module")
def guarded(local_programs, tmp_path_factory):
    """Kafka with TLS, client certificates and SASL, and Redis with TLS and a password."""
    make_certificates(folder := tmp_path_factory.mktemp("guarded"))
    ports = {protocol: brokers.free_port() for protocol in ("SSL", "SASL_SSL", "redis")}
    redis_port = ports.pop("redis")
    login = "org.apache.kafka.common.security.{}LoginModule required {};".format
    settings = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": folder / "both.pem",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": folder / "ca.pem",
        "listener.name.ssl.ssl.client.auth": "required",
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512,OAUTHBEARER",
        "listener.name.sasl_ssl.oauthbearer.connections.max.reauth.ms": 2000,
        "listener.name.sasl_ssl.oauthbearer.sasl.jaas.config": login(
            "oauthbearer.OAuthBearer", 'unsecuredLoginStringClaim_sub="broker"'
        ),
        "transactional.id.expiration.ms": 3000,
        "transaction.remove.expired.transaction.cleanup.interval.ms": 500,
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


def make_certificates(folder):
    """As most guides do it, so that the authority has no key usage."""
    new = "openssl req -x509 -newkey rsa:2048 -nodes"
    for command in (
        f"{new} -subj /CN=authority -keyout ca.key -out ca.pem",
        f"{new} -subj /CN=server -keyout own.key -out own.pem -CA ca.pem -CAkey ca.key "
        "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
    ):
        subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    own = ((folder / name).read_text() for name in ("own.key", "own.pem"))
    (folder / "both.pem").write_text("".join(own))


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


async def connect_to_both(site):
    settings = Settings.model_validate(site.settings)
    async with Kafka(settings):
        connect(settings).close()


@pytest.fixture
def python_3_13(monkeypatch):
    """Its defaults for TLS, on any Python."""

    def create(*arguments, usual=ssl.create_default_context, **options):
        context = usual(*arguments, **options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT | ssl.VERIFY_X509_PARTIAL_CHAIN
        return context

    if sys.version_info < (3, 13):
        monkeypatch.setattr(ssl, "create_default_context", create)


@pytest.fixture
def server_context(guarded):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(guarded[0] / "both.pem")
    return context


@pytest.mark.parametrize("server", ["kafka", "redis"])
def test_a_plain_authority_serves_under_python_3_13_and_the_host_is_still_checked(
    secure_site, python_3_13, server
):
    asyncio.run(connect_to_both(secure_site))
    secure_site.settings[server] = secure_site.settings[server].replace("127.0.0.1", "localhost")
    with pytest.raises(TidewalkError, match="Hostname mismatch"):
        asyncio.run(connect_to_both(secure_site))


def test_a_plain_authority_serves_for_a_schema_registry_too(
    guarded, server_context, python_3_13, monkeypatch
):
    with running_registry(server_context) as registry:
        message = registry.avro_writer("long")(7)
        with pytest.raises(ConnectionError, match="certificate verify failed"):
            Registry(registry.url, "avro").read(message)
        monkeypatch.setenv("SSL_CERT_FILE", str(guarded[0] / "ca.pem"))
        assert Registry(registry.url, "avro").read(message) == 7
        with pytest.raises(ConnectionError, match="Hostname mismatch"):
            Registry(registry.url.replace("127.0.0.1", "localhost"), "avro").read(message)


def unsigned_token(seconds=60):
    """Kafka's own validator takes these."""
    claims = {"sub": "me", "iat": int(time.time()) - 1, "exp": int(time.time()) + seconds}
    parts = (json.dumps(each).encode() for each in ({"alg": "none"}, claims))
    return "".join(base64.urlsafe_b64encode(part).decode().rstrip("=") + "." for part in parts)


def token_and_expiry(region):
    """Has the form of Amazon MSK's signer."""
    if region != "here":
        raise PermissionError("no credentials for that region")
    return unsigned_token(), 0


class TokenEndpoint(BaseHTTPRequestHandler):
    def do_POST(self):
        form = self.rfile.read(int(self.headers["Content-Length"]))
        signed = base64.b64decode(self.headers["Authorization"].split()[1]).decode()
        right = (form, signed) == (b"grant_type=client_credentials&scope=kafka", f"me:{SECRET}")
        self.server.grants += right
        self.send_response(200 if right else 401)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"access_token": unsigned_token(), "expires_in": 2}).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def token_server(server_context):
    with ThreadingHTTPServer(("127.0.0.1", 0), TokenEndpoint) as server:
        server.socket = server_context.wrap_socket(server.socket, server_side=True)
        server.grants = 0
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


def test_a_worker_outlasts_its_sign_ins_and_its_transactional_id(secure_site, token_server):
    site, url = secure_site, f"https://127.0.0.1:{token_server.server_port}/token"
    site.configure(kafka_sasl_mechanism="OAUTHBEARER", kafka_oauth_url=url)
    name = site.graph()
    refusal = site.run("tail", name, "embeddings", ok=False)
    assert refusal == "Error: kafka_oauth_url gives no token: it answers with status 401\n"
    site.configure(kafka_oauth_scope="kafka")
    worker, edges = site.start(), itertools.count(1)
    site.wait_status(name, phase="running")

    def send_an_edge():
        site.send(name, [{"source": 0, "target": (count := next(edges))}])
        site.wait_status(name, edges=count, busy=False)

    while token_server.grants < 4:
        send_an_edge()
    assert "will recover" not in worker.log.replace("will recover: Kafka fails: it has forgot", "")
    while "forgotten this network's transactional id" not in worker.log:
        time.sleep(4)
        send_an_edge()
    assert len(site.latest(name, "embeddings")) == next(edges)
    worker.stop()
    assert "Traceback" not in worker.log and SECRET not in worker.log


def test_a_function_can_give_the_tokens(secure_site):
    site = secure_site
    del site.settings["kafka_username"], site.settings["kafka_password"]
    site.settings |= {
        "kafka_sasl_mechanism": "OAUTHBEARER",
        "kafka_token_provider": f"{__name__}:token_and_expiry",
        "kafka_token_arguments": {"region": "here"},
    }
    asyncio.run(connect_to_both(site))
    site.settings["kafka_token_arguments"] = {"region": "elsewhere"}
    with pytest.raises(TidewalkError, match="gives no token: no credentials for that region"):
        asyncio.run(connect_to_both(site))
