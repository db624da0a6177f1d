"""Drives Firefox through geckodriver. Playwright needs commands that Debian's Firefox lacks."""

import json
import shutil
from contextlib import closing, contextmanager
from http.client import HTTPConnection

from scripts import brokers
from tests.deploy.tools import program
from tests.site import eventually

ENTER, ESCAPE, RIGHT = "\ue007", "\ue00c", "\ue014"
# With geckodriver's own preferences, these leave Firefox no traffic but that of its pages.
OFFLINE = {
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.trr.mode": 5,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "services.settings.server": "data:,#remote-settings-dummy/v1",
    "browser.region.network.url": "",
    "dom.push.connection.enabled": False,
    "extensions.systemAddon.update.enabled": False,
    "telemetry.fog.test.localhost_port": -1,
}


class Firefox:
    """One WebDriver session."""

    def __init__(self, driver):
        self._port, self._path = driver.port, "/session"
        options = {
            "binary": shutil.which("firefox-esr") or program("firefox"),
            "args": ["-headless", "-width", "1280", "-height", "900"],
            "prefs": OFFLINE,
            "env": {"MOZ_DISABLE_NONLOCAL_CONNECTIONS": "1"},
        }
        started = self.call("", capabilities={"alwaysMatch": {"moz:firefoxOptions": options}})
        self._path += f"/{started['sessionId']}"
        self.call("/timeouts", implicit=30_000)

    def call(self, path, method="POST", **body):
        with closing(HTTPConnection("127.0.0.1", self._port, timeout=120)) as connection:
            text = json.dumps(body) if method == "POST" else None
            connection.request(method, self._path + path, text)
            response = connection.getresponse()
            answer = json.load(response)["value"]
        assert response.status == 200, answer
        return answer

    def evaluate(self, function, *arguments):
        return self.call(
            "/execute/sync", script=f"return ({function})(...arguments)", args=arguments
        )

    def open(self, url):
        """Load a page, and from then on note its scripts' errors in `faults`."""
        self.call("/url", url=url)
        self.evaluate("""() => {
          window.faults ??= [];
          for (const kind of ["error", "unhandledrejection", "securitypolicyviolation"]) {
            addEventListener(kind, (fault) => faults.push(`${fault.message ?? fault.reason}`));
          }
        }""")

    def texts(self, selector):
        read = (
            "(selector) => [...document.querySelectorAll(selector)].map((each) => each.innerText)"
        )
        return self.evaluate(read, selector)

    def wait_for(self, selector, text):
        eventually(
            lambda: any(text in each for each in self.texts(selector)), lambda: self.texts("body")
        )

    def _element(self, selector):
        (found,) = self.call("/element", using="css selector", value=selector).values()
        return f"/element/{found}"

    def click(self, selector):
        self.call(f"{self._element(selector)}/click")

    def type(self, selector, keys):
        self.call(f"{self._element(selector)}/value", text=keys)

    def click_canvas(self, x, y):
        box = self.call(f"{self._element('.stage canvas')}/rect", "GET")
        steps = [
            {"type": "pointerMove", "x": round(box["x"] + x), "y": round(box["y"] + y)},
            {"type": "pointerDown", "button": 0},
            {"type": "pointerUp", "button": 0},
        ]
        self.call("/actions", actions=[{"type": "pointer", "id": "mouse", "actions": steps}])


@contextmanager
def running_firefox(folder):
    port = brokers.free_port()
    ports = ["--port", str(port), "--websocket-port", "0"]
    with brokers.Server(folder, port, [program("geckodriver"), *ports]) as driver:
        firefox = Firefox(driver)
        try:
            yield firefox
        finally:
            firefox.call("", "DELETE")
