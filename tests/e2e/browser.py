"""Debian's Chromium, driven through Playwright."""

import contextlib
import shutil

import pytest


@contextlib.contextmanager
def chromium():
    playwright = pytest.importorskip("playwright.sync_api")
    program = shutil.which("chromium") or pytest.skip("Chromium is not installed")
    with playwright.sync_playwright() as driver:
        # Only loopback is reachable, for the browser's own requests too.
        flags = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        with contextlib.closing(driver.chromium.launch(executable_path=program, args=flags)) as browser:
            yield browser
