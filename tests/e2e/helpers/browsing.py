"""Visitors of the status pages: a real browser, and a bare cookie."""

import os
import shutil
from pathlib import Path

from harness import environment, wait_until
from protocol import Caller
from selenium import webdriver
from selenium.webdriver.chrome.service import Service

FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update "
    "--disable-sync --disable-dev-shm-usage --no-proxy-server --ignore-certificate-errors"
)
OVERFLOWING = """return [...document.querySelectorAll("html, .card, .pane")]
    .filter(element => element.scrollWidth > element.clientWidth).map(element => element.textContent)"""
# Whether an element is whole on the screen, with nothing over it and no pane cutting it off.
IN_VIEW = """const element = [...document.querySelectorAll(arguments[0])].at(-1);
    const box = element?.getBoundingClientRect();
    return Boolean(box) && [box.top + 1, box.bottom - 1].every(
        y => element.contains(document.elementFromPoint(box.left + box.width / 2, y)))"""


class Viewer:
    """Has opened a login link of `client`'s."""

    def __init__(self, client):
        self.caller = Caller(client)
        self.link = client.run("web").stdout.strip().partition(self.caller.host)[2]
        self.reply = self.caller.send("GET", self.link)
        self.cookie = self.reply.headers["Set-Cookie"].partition(";")[0]

    def call(self, method, target, **headers):
        return self.caller.send(method, target, None, {"Cookie": self.cookie} | headers)

    def json(self, target):
        reply = self.call("GET", target)
        assert reply.status == 200, reply.body
        return reply.json


class Browser(webdriver.Chrome):
    def __init__(self, folder):
        self.downloads = Path(folder, "downloads")
        self.downloads.mkdir(parents=True)
        options = webdriver.ChromeOptions()
        options.binary_location = shutil.which("chromium")
        # It resolves no name, so it can reach only the farms on loopback.
        own = [f"--user-data-dir={folder}/profile", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        for flag in [*FLAGS.split(), *own, *["--no-sandbox"] * (os.geteuid() == 0)]:
            options.add_argument(flag)
        options.add_experimental_option("prefs", {"download.default_directory": str(self.downloads)})
        options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
        super().__init__(options=options, service=Service(shutil.which("chromedriver"), env=environment(folder)))
        self.emulate()

    def emulate(self, width=1280, height=900, scheme="light"):
        metrics = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        self.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})

    def log_in(self, client, *job):
        self.get(client.run("web", *job).stdout.strip())

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map(element => element.textContent)"
        return self.execute_script(script, selector)

    def await_text(self, text, selector="main"):
        wait_until(lambda: any(text in shown for shown in self.texts(selector)), 60)

    def element(self, selector):
        return wait_until(lambda: self.find_elements("css selector", selector), 60)[0]

    def click(self, label):
        path = f"//*[self::a or self::button][normalize-space() = '{label}'][not(@hidden)]"
        wait_until(lambda: self.find_elements("xpath", path), 60)[0].click()

    def tap(self, selector, share=0.5):
        """Puts a finger on an element, that far across it, and lifts it."""
        script = "arguments[0].scrollIntoView({block: 'center'}); return arguments[0].getBoundingClientRect().toJSON()"
        box = self.execute_script(script, self.element(selector))
        point = {"x": box["left"] + box["width"] * share, "y": box["top"] + box["height"] / 2}
        for kind, points in (("touchStart", [point]), ("touchEnd", [])):
            self.execute_cdp_cmd("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})

    def has_in_view(self, selector):
        """Of the last element that fits."""
        return self.execute_script(IN_VIEW, selector)

    def overflowing(self):
        return self.execute_script(OVERFLOWING)

    def download(self, name):
        path = self.downloads / name
        wait_until(lambda: path.exists() and not list(self.downloads.glob("*.crdownload")), 60)
        return path.read_bytes()

    def complaints(self):
        """What the console has said since the last call, such as a script's error or a breach of the policy."""
        said = [entry["message"] for entry in self.get_log("browser") if entry["level"] in ("SEVERE", "WARNING")]
        return [line for line in said if "Failed to load resource" not in line and "Failed to fetch" not in line]
