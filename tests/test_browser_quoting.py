"""What an agent wrote outside a code span reads in Chromium as it was meant."""

import pytest

from tests.support.browser import chromium, sign_in

AS_WRITTEN = [
    "- timeout = 30\n+ timeout = 300",
    "--- a/x.py\n+++ b/x.py\n@@ -1,2 +1,2 @@\n def f():\n-    # one\n-\n+    return *a, *b",
    "@@ -1,2 +1 @@\n keep\n- drop",
    r"C:\Users\me\.config and \\host\share\_x",
    r"^\d+\.\d+$ and \[a\]\*b\*",
    "make \\\n  install",
    "handlers[i]() and table[key](<>) and fetch[0](https://a.example)",
    "&amp; is &#38; and &lt;b&gt;",
    "_private and class_, or *_test.go and test_*",
    'grep .*foo.* and count(*), max(*) and {"a":"*","b":"*"}',
    "宽*高*深",
    "f(a, b)\n~~^~~\n~~~~~^^^\nTypeError",
    "server:\n  port: 80\n  tls:\n    on: true",
    "name   size\nab       10",
    "* * * * * backup",
    "* * * * *",
    ">= 3.11",
    ">>> print(1)",
    "<<<<<<< HEAD\na\n=======\nb\n>>>>>>> main",
    "# rm -rf build",
    "> you said\nI say",
    "3a4\n> added",
    "Ana <ana@a.example> and <https://a.example/a%20b>",
]
# Each is drawn in one piece, in a font of fixed width.
LAID_OUT = [
    'Traceback (most recent call last):\n  File "a.py", line 1\n    f(*a, `b`)\n    ~^^^^^^',
    "error[E0308]: mismatched types\n --> src/a.rs:2:9\n  |\n2 | let x: i32 = *y;\n  |        ^^^",
    "    def test():\n>       assert 1 == 2\nE       assert 1 == 2",
    "1c1\n< old\n---\n> new",
    "NAME    READY   STATUS\nweb-1   1/1     Running\n" + "a   " * 60 + "b",
    " id | name\n----+------\n  1 | ana\n(1 row)",
    "@@ -1,4 +1,4 @@\n a\n\n-b\n+c\n\n- d\n+ e",
    "--- a/x\n+++ b/x\n@@ -1,5 +1,3 @@\n a\n\n- removed *x*\n- and this\n\n b",
    "--- a/R.md\n+++ b/R.md\n@@ -1,5 +1,5 @@\n text\n ```sh\n-old\n+new\n ```\n more",
    "2a3,4\n> x = a *b* c\n> y = `z`",
]
# Each has one thing that output has too.
PROSE = [
    "+1 to **that**.\nI will merge it.",
    "I pushed.\n--force was **not** needed.",
    "⚠️  **Warning**\nDo not deploy.",
    "Changes:\n- `a.py`:  **fixed**\n- `b.py`",
    "**Summary**\n---\nMore text",
]
LINKED = {
    "https://a.example/pkg/__init__.py fails": ["https://a.example/pkg/__init__.py"],
    "(see https://a.example/wiki/Set_(maths)).": ["https://a.example/wiki/Set_(maths)"],
    "https://a.example/?a[]=1&b[0], then": ["https://a.example/?a[]=1&b[0]"],
    "请看https://a.example/x然后继续。": ["https://a.example/x"],
    "请看https://a.example，然后继续": ["https://a.example"],
    "https://a.example/wiki/中文。好": ["https://a.example/wiki/中文"],
    "http://[::1]:8737/a*b*c: down": ["http://[::1]:8737/a*b*c"],
    '["http://localhost/a","http://localhost/b"]': ["http://localhost/a", "http://localhost/b"],
    "['http://localhost/a','http://localhost/b']": ["http://localhost/a", "http://localhost/b"],
    "setup.py, a.example, //a.example and ftp://a.example": [],
}
BOLD = {
    "**注意：**不要": ["注意："],
    "これは**「重要」**です": ["「重要」"],
    "**Note:**text, (**this**) and **`that`**.": ["Note:", "this", "that"],
    "**https://a.example/x**, **[b](https://a.example)**": ["https://a.example/x", "b"],
}
ARABIC = ["- `--all` واحد\n- اثنان", "1. واحد", "الاسم|العدد\n-|-\nواحد|2"]


@pytest.fixture
async def draw(server, account, agent):
    """Sends the bodies, and gives the elements that show them."""
    async with chromium() as page:

        async def draw(bodies):
            for body in bodies:
                last = await agent.send(body)
            await page.locator(f"#m{last}").wait_for()
            return (await page.locator(".body").all())[-len(bodies) :]

        await sign_in(page, server.url, account.name)
        yield draw


async def test_bodies_read_as_they_were_meant(draw):
    bodies = [*AS_WRITTEN, *LINKED]
    assert [(await each.inner_text()).strip() for each in await draw(bodies)] == bodies

    links = "all => all.map(a => decodeURI(a.getAttribute('href')))"
    found = [await each.locator("a").evaluate_all(links) for each in await draw(LINKED)]
    assert found == [*LINKED.values()]

    found = [await each.locator("strong").all_inner_texts() for each in await draw(BOLD)]
    assert found == [*BOLD.values()]


async def test_lists_and_tables_keep_their_signs_and_their_direction(draw):
    for each in await draw(ARABIC):
        assert await each.evaluate("e => getComputedStyle(e.firstElementChild).direction") == "rtl"
    [signs] = await draw(["Apart:\n\n- old\n\n+ new\n\n* other"])
    markers = "all => all.map(item => getComputedStyle(item).listStyleType)"
    assert await signs.locator("li").evaluate_all(markers) == ['"- "', '"+ "', "disc"]


async def test_output_keeps_its_layout_and_scrolls_sideways(draw):
    shown = await draw([f"It **fails**:\n\n{text}\n\nAny idea?" for text in LAID_OUT])
    assert [await each.locator("pre").all_inner_texts() for each in shown] == [
        [text] for text in LAID_OUT
    ]
    assert [await each.locator("strong").count() for each in shown] == [1] * len(LAID_OUT)
    assert await shown[4].locator("pre").evaluate("e => e.scrollWidth > e.clientWidth")
    assert [await each.locator("strong").count() for each in await draw(PROSE)] == [1] * len(PROSE)
    coloured, numbered = await draw(["\x1b[?25l\x1b[1A\x1b[1;31mFAILED\x1b[0m a", "1) one\n2) two"])
    assert await coloured.inner_text() == "FAILED a"
    marker = "item => getComputedStyle(item, '::marker').content"
    assert '") "' in await numbered.locator("li").first.evaluate(marker)
