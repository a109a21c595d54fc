"""The notifications that Chromium has open."""

from tests.support.processes import eventually

OPEN = """async () => {
    const registration = await navigator.serviceWorker.getRegistration("/static/");
    const list = () => registration?.getNotifications() ?? [];
    const open = await navigator.locks.request("notifications", list);
    return open.map(({ title, body }) => title + body);
}"""


async def until_notified(page, *texts):
    """Wait until these, and no others, are open."""

    async def are_open():
        return sorted(await page.evaluate(OPEN)) == sorted(texts)

    await eventually(are_open)
