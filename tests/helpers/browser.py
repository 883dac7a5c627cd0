"""Headless Chromium, for the tests of pages. Import the fixtures `browser` and `page` together."""

import asyncio
import shutil
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from importlib.util import find_spec

import pytest

from support import PATIENCE, need

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
NO_NAMES = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"


@pytest.fixture(scope="module")
def browser():
    """One browser for a file's tests. Playwright holds the thread's event loop, which later files need."""
    need(find_spec("playwright"), "needs the browser extra")
    chromium = need(shutil.which("chromium"), "needs chromium")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=PATIENCE * 1000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=[*QUIET, NO_NAMES])


@pytest.fixture
def page(browser):
    """A page that fails its test on a script's error, a dialog, an outside request or injected markup."""
    page = browser.new_page()
    page.set_default_timeout(PATIENCE * 1000)
    trouble = []

    def on_message(message):
        if not message.text.startswith("Failed to load resource"):
            trouble.append(message.text)

    def on_dialog(dialog):
        trouble.append(dialog.message)
        dialog.dismiss()

    def on_request(request):
        if not request.url.startswith(("file:", "http://127.0.0.1:")):
            trouble.append(request.url)

    page.on("pageerror", lambda error: trouble.append(error))
    page.on("console", on_message)
    page.on("dialog", on_dialog)
    page.on("request", on_request)
    yield page
    injected = page.locator("img, u").count()
    page.close()
    assert not trouble
    assert injected == 0


def texts(page, selector):
    """Wait for an element, and return the text of all that match."""
    page.wait_for_selector(selector, state="attached")
    return page.locator(selector).all_text_contents()


@contextmanager
def serving_in_thread(server):
    """Enter an async context manager in a thread with its own event loop, and give what it gives."""
    entered = Future()
    done = Future()

    async def serve():
        try:
            async with server as value:
                entered.set_result(value)
                await asyncio.wrap_future(done)
        except BaseException as error:
            if entered.done():
                raise
            entered.set_exception(error)

    with ThreadPoolExecutor(1) as pool:
        serving = pool.submit(asyncio.run, serve())
        try:
            yield entered.result(PATIENCE)
        finally:
            done.set_result(None)
            serving.result(PATIENCE)
