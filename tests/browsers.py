"""Chromium and Firefox, without a window or a network, and a person at the labelling page."""

import os
import shutil
import time
from pathlib import Path

from selenium import webdriver
from selenium.webdriver.common.action_chains import ActionChains

_PATH = os.pathsep.join(
    [os.environ.get("PATH", ""), str(Path(__file__).parents[1] / ".venv/geckodriver/bin")]
)
_PROGRAMS = {
    "chromium": (("chromium", "chromium-browser"), ("chromedriver",)),
    "firefox": (("firefox-esr", "firefox"), ("geckodriver",)),
}
_QUIET_CHROMIUM = [
    *("--headless", "--no-first-run", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
    *(f"--disable-{own}" for own in ("background-networking", "component-update", "sync")),
    *(f"--disable-{own}" for own in ("quic", "gpu", "dev-shm-usage")),
]
_QUIET_FIREFOX = {
    "network.dns.disabled": True,
    "network.trr.mode": 5,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "dom.push.connection.enabled": False,
    "app.normandy.enabled": False,
    "extensions.update.enabled": False,
    "media.gmp-manager.updateEnabled": False,
    "datareporting.healthreport.uploadEnabled": False,
    "browser.region.update.enabled": False,
}
_WATCH = """
window.faults = [];
addEventListener("error", (event) => faults.push(event.message));
addEventListener("unhandledrejection", (event) => faults.push(String(event.reason)));
addEventListener("securitypolicyviolation", (event) => faults.push(event.blockedURI));
"""


def programs_of(name):
    """The browser and its driver, or None for one that is not installed."""
    found = ([shutil.which(own, path=_PATH) for own in names] for names in _PROGRAMS[name])
    return [next(filter(None, paths), None) for paths in found]


def start(name):
    browser, driver = programs_of(name)  # given both, Selenium downloads neither
    if name == "firefox":
        options = webdriver.FirefoxOptions()
        options.add_argument("-headless")
        for preference, value in _QUIET_FIREFOX.items():
            options.set_preference(preference, value)
        options.binary_location, options.enable_bidi = browser, True
        return webdriver.Firefox(options, webdriver.FirefoxService(driver))
    options = webdriver.ChromeOptions()
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0  # which Chromium's sandbox refuses
    for argument in _QUIET_CHROMIUM + ["--no-sandbox"] * is_root:
        options.add_argument(argument)
    options.binary_location, options.enable_bidi = browser, True
    return webdriver.Chrome(options, webdriver.ChromeService(driver))


class Page:
    """Each action returns once the page is at rest, or asks a question."""

    def __init__(self, driver):
        self.driver = driver

    def run(self, script, *arguments):
        """Firefox shows a script the page's functions, but not its constants."""
        by_id = "const $ = (id) => document.getElementById(id);"
        return self.driver.execute_script(by_id + script, *arguments)

    def resize(self, width, height):
        tab, size = self.driver.current_window_handle, {"width": width, "height": height}
        self.driver.browsing_context.set_viewport(context=tab, viewport=size)
        self.until(f"innerWidth === {width} && innerHeight === {height}")
        self.driver.execute_async_script(
            "requestAnimationFrame(() => requestAnimationFrame(arguments[0]))"
        )

    def open(self, address=None):
        """With no address, it reloads."""
        self.driver.get(address) if address else self.driver.refresh()
        self.run(_WATCH)
        self.settle()

    def until(self, condition):
        deadline = time.monotonic() + 120
        while not self.run(f"return Boolean({condition})"):
            assert time.monotonic() < deadline, condition
            time.sleep(0.01)

    def settle(self):
        self.until("document.body.ariaBusy !== 'true' || document.querySelector('dialog[open]')")
        assert self.run("return window.faults") == []

    def find(self, selector):
        return self.driver.find_element("css selector", selector)

    def texts(self, selector):
        """Of those that are shown."""
        shown = (
            "[...document.querySelectorAll(arguments[0])].filter((own) => own.checkVisibility())"
        )
        found = self.run(f"return {shown}.map((own) => own.innerText)", selector)
        return [" ".join(text.split()) for text in found]

    def text(self, selector):
        return " ".join(self.texts(selector))

    def box(self, selector):
        script = "return document.querySelector(arguments[0]).getBoundingClientRect().toJSON()"
        return self.run(script, selector)

    def actions(self):
        return ActionChains(self.driver, duration=0)

    def click(self, selector):
        """Never the second half of a double click, however soon it follows another."""
        target = self.find(selector)
        self.run(
            """const [target] = arguments;
            target.scrollIntoView({ block: "nearest" });
            const { x, y, width, height } = target.getBoundingClientRect();
            const top = document.elementFromPoint(x + width / 2, y + height / 2);
            if (!target.contains(top)) throw new Error("It is hidden or covered.");
            target.focus();
            target.click();""",
            target,
        )
        self.settle()

    def press(self, *keys, holding=None):
        for key in keys:
            actions = self.actions()
            if holding:
                actions.key_down(holding).send_keys(key).key_up(holding)
            else:
                actions.send_keys(key)
            actions.perform()
            self.settle()
