"""Real Chromium, which talks to loopback and nothing else."""

import re
from contextlib import asynccontextmanager

from playwright.async_api import async_playwright, expect

from tests.support.owners import PASSWORD, own_address
from tests.support.processes import program

QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-sync",
]
# Each window would otherwise start pages for its address bar, which cost more than most tests do.
# The switch replaces Playwright's own, so the later rows repeat what matters of that.
UNUSED = (
    "--disable-features=WebUIOmniboxPopup,WebUIOmniboxAimPopup,SpareRendererForSitePerProcess,"
    "AvoidUnnecessaryBeforeUnloadCheckSync,DestroyProfileOnBrowserClose,HttpsUpgrades,PaintHolding,"
    "AvoidCorsURLLoaderRestartOnRedirect,MediaRouter,NetworkTimeServiceQuerying,OptimizationHints"
)
LOOPBACK_ONLY = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"

expect.set_options(timeout=30_000)


@asynccontextmanager
async def chromium(**options):
    """A page. A script error or a blocked resource, in any tab, fails the test."""
    path, problems = program("chromium"), []
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(
            executable_path=path, args=[*QUIET, UNUSED, LOOPBACK_ONLY]
        )
        context = await browser.new_context(extra_http_headers=own_address(), **options)
        context.on("weberror", lambda problem: problems.append(problem.error))
        context.on(
            "console", lambda line: "Content Security" in line.text and problems.append(line.text)
        )
        yield await context.new_page()
        await browser.close()
    assert not problems


async def stay_in_use(page):
    """Pages that load from now on count as in use for an hour after an input, not for seconds."""

    async def lengthen(route):
        response = await route.fetch()
        text, count = re.subn(r"USING_MS = \d+", "USING_MS = 3600000", await response.text())
        assert count == 1
        await route.fulfill(response=response, body=text)

    await page.context.route(re.compile(r"/reading\.js"), lengthen)


async def press(page, name):
    await page.get_by_role("button", name=name).click()


async def see(page, text):
    await expect(page.get_by_text(text).first).to_be_visible()


async def enter_password(page, name):
    await page.get_by_label("Name").fill(name)
    await page.get_by_label("Password").fill(PASSWORD)
    await press(page, "Sign in")
    await page.get_by_role("button", name="Sign out").wait_for()
    await page.wait_for_load_state()


async def sign_in(page, url, name):
    await page.goto(url)
    await enter_password(page, name)


async def visit(page, url):
    """Open a public address while signed in, and wait for the page that it leads to."""
    await page.goto(url, wait_until="commit")
    await page.get_by_role("button", name="Sign out").wait_for()
    await page.wait_for_load_state()
