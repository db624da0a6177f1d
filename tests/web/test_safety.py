import base64
import re
import socket
import ssl
from contextlib import closing, contextmanager, suppress
from http.client import HTTPSConnection
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from scripts import brokers
from tests.deploy.tools import ROOT, program
from tests.service.test_security import make_certificates
from tests.site import Site
from tests.web.client import get
from tidewalk.settings.worker import Settings

TOKEN = "a token: sixteen or more"
GUARDED = ("/", "/dashboard/main.js", "/openapi.json", "/api/networks", "/metrics")


@pytest.fixture(scope="module")
def locked(servers, tmp_path_factory):
    with Site(tmp_path_factory.mktemp("locked"), servers.kafka, servers.redis) as site:
        site.configure(http_token=TOKEN)
        site.graph()
        yield site.start()


def test_an_open_address_without_a_token_is_refused_in_one_line(site):
    site.graph()
    (line,) = site.run("serve", "--http-host", "0.0.0.0", ok=False).splitlines()
    assert "TIDEWALK_HTTP_TOKEN" in line


def test_a_chosen_port_in_use_is_refused_in_one_line(site):
    site.graph()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        (line,) = site.run("serve", "--http-port", port, ok=False).splitlines()
    assert f"port {port} is in use" in line


def test_the_default_port_in_use_gives_way_to_another(site):
    del site.settings["http_port"]
    site.graph()
    with socket.socket() as taken:
        with suppress(OSError):  # then it is in use already
            taken.bind(("127.0.0.1", Settings().http_port))
            taken.listen()
        worker = site.start()
        port = urlsplit(worker.url).port
    assert f"so this worker takes {port}" in worker.log
    assert get(worker.url, "/").status == 200


@pytest.mark.parametrize(
    ("host", "status"),
    [
        ("localhost:1", 200),
        ("[::1]:1", 200),
        ("rebound.example", 403),
        ("127.0.0.1.rebound.example", 403),
        ("localhost:port", 403),
    ],
)
def test_without_a_token_only_loopback_names_are_served(service, host, status):
    assert {get(service.urls[0], path, {"Host": host}).status for path in GUARDED} == {status}
    assert "ok" in get(service.urls[0], "/healthz", {"Host": host}).json


def test_another_site_may_link_to_the_page_but_not_ask(service):
    headers = {"Sec-Fetch-Site": "cross-site"}
    assert get(service.urls[0], "/", headers).status == 200
    assert get(service.urls[0], "/api/networks", headers).status == 403


def test_every_response_carries_the_content_security_policy(service):
    for path in (*GUARDED, "/nothing"):
        assert "default-src 'self'" in get(service.urls[0], path).headers["Content-Security-Policy"]


@pytest.mark.parametrize(
    "offered", ["", "Bearer", "Bearer wrong", f"Bearer {TOKEN}x", "Bearer é", "Basic é", "Basic !"]
)
def test_with_a_token_nothing_but_the_probes_is_served_without_it(locked, offered):
    headers = {"Authorization": offered}
    assert {get(locked.url, path, headers).status for path in GUARDED} == {401}
    assert all("ok" in get(locked.url, path, headers).json for path in ("/healthz", "/readyz"))


def test_the_token_opens_everything_under_any_name_and_shows_nowhere(locked):
    headers = {"Authorization": f"Bearer {TOKEN}", "Host": "tidewalk.example"}
    responses = [get(locked.url, path, headers) for path in GUARDED]
    assert {response.status for response in responses} == {200}
    with socket.create_connection(("127.0.0.1", urlsplit(locked.url).port)) as connection:
        connection.sendall(f"GET / HTTP/1.1\r\nAuthorization Bearer {TOKEN}\r\n\r\n".encode())
        assert b" 400 " in connection.recv(100)
    assert all(TOKEN not in text for text in (locked.log, *(each.text for each in responses)))


def test_a_browser_gives_the_token_as_its_password(locked, browser):
    with browser.new_context(http_credentials={"username": "", "password": TOKEN}) as context:
        page = context.new_page()
        page.goto(locked.url)
        expect(page.locator("header .badge")).to_have_text("live")
    assert base64.b64encode(f":{TOKEN}".encode()).decode() not in locked.log


@contextmanager
def behind_nginx(url, folder):
    """Run the manual's proxy on loopback. Yields its port, and a client that verifies it."""
    make_certificates(folder)
    port, manual = brokers.free_port(), (ROOT / "docs/deployment.md").read_text()
    (server,) = re.findall(r"```nginx\n(.*?)```", manual, re.DOTALL)
    ours = {"443": f"127.0.0.1:{port}", "/etc/tls": str(folder), "http://127.0.0.1:6066": url}
    server = re.sub("|".join(ours), lambda found: ours[found[0]], server)
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    temporary = "".join(f"{kind}_temp_path {folder};" for kind in kinds)
    (folder / "nginx.conf").write_text(
        f"daemon off; master_process off; pid {folder}/pid; events {{}} "
        f"http {{ access_log off; {temporary} {server} }}"
    )
    trust = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    trust.load_verify_locations(folder / "ca.pem")

    def status_of(path, **headers):
        with closing(HTTPSConnection("127.0.0.1", port, context=trust)) as connection:
            headers["Host"] = "tidewalk.example"
            connection.request("GET", f"/tidewalk{path}", headers=headers)
            return connection.getresponse().status

    command = [program("nginx"), "-e", "stderr", "-c", folder / "nginx.conf"]
    with brokers.Server(folder, port, command):
        yield port, status_of


def test_the_token_guards_the_dashboard_behind_a_tls_proxy_at_another_path(
    locked, browser, tmp_path
):
    credentials = {"username": "me", "password": TOKEN}
    with (
        behind_nginx(locked.url, tmp_path) as (port, status_of),
        browser.new_context(http_credentials=credentials, ignore_https_errors=True) as context,
    ):
        assert {status_of(path) for path in GUARDED} == {401}
        assert {status_of(path, Authorization=f"Bearer {TOKEN}") for path in GUARDED} == {200}
        page, address, asked = context.new_page(), f"https://127.0.0.1:{port}/tidewalk/", []
        page.on("request", lambda request: asked.append(request.url))
        page.goto(address.rstrip("/"))
        expect(page.locator(".notice")).to_contain_text("No edges yet")
        page.get_by_role("link", name="Operations").click()
        expect(page.locator(".workers")).to_contain_text(f":{locked.process.pid}")
        assert [url for url in asked[1:] if not url.startswith(address)] == []


def test_the_manuals_proxy_does_not_open_a_worker_without_a_token(service, tmp_path):
    with behind_nginx(service.urls[0], tmp_path) as (_, status_of):
        assert {status_of(path) for path in GUARDED} == {403}
