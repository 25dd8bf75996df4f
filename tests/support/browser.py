"""Pages in a real Chromium."""

from urllib.parse import urlsplit

import pytest

from tests.support.services import needs_program

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
LOCAL = ("localhost", "127.0.0.1")
# Playwright's own way to block requests turns the cache off, and every page then costs several times as much.
OFFLINE = "--host-resolver-rules=MAP * ~NOTFOUND, " + ", ".join(f"EXCLUDE {host}" for host in LOCAL)


@pytest.fixture(scope="module")
def browser():
    """Not for the whole session: while Playwright runs, its event loop occupies the thread."""
    from playwright.sync_api import sync_playwright

    program = needs_program("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")
    with pytest.MonkeyPatch.context() as patch, sync_playwright() as playwright:
        patch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "true")  # Django takes that loop for async code
        yield playwright.chromium.launch(executable_path=program, args=[*QUIET, OFFLINE, "--disable-gpu"])


@pytest.fixture
def page(browser):
    """Fails the test on a console error or a request that leaves this machine.

    A test that expects one clears `page.problems`.
    """
    with browser.new_context(viewport={"width": 1280, "height": 900}) as context:
        page = context.new_page()
        page.problems = problems = []

        def note_request(request):
            if urlsplit(request.url).hostname not in (None, *LOCAL):
                problems.append(f"request to {request.url}")

        def note(message):
            if message.type == "error":
                problems.append(f"{message.text} {message.location['url']}")

        context.on("request", note_request)
        page.on("console", note)
        page.on("pageerror", lambda error: problems.append(str(error)))
        yield page
    assert problems == []


@pytest.fixture
def admin_page(live_server, page, admin_client, settings):
    """A page that is logged in to `live_server` as a superuser."""
    name = settings.SESSION_COOKIE_NAME
    page.context.add_cookies(
        [{"name": name, "value": admin_client.cookies[name].value, "url": live_server.url}]
    )
    return page
