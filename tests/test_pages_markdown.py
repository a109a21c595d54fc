"""How a body is drawn."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from linkify_it import LinkifyIt
from markdown_it import helpers
from markdown_it.token import Token

from chatd.web.pages.hits import mark
from chatd.web.pages.markdown import draw


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("- a\n- `b`", '<li><p><code dir="ltr">b</code></p>'),
        ("a|b\n-|-:\n1|2", '<td class="right">2</td>'),
        ("```html\n<b>\n```", ">&lt;b&gt;\n</code></pre>"),
        ("one\ntwo", "one\ntwo"),
        ("## Plan", '<p dir="auto" class="heading">Plan</p>'),
        ("edit __init__.py **now**", "edit __init__.py <strong>now</strong>"),
        ("2. done\n5. not done", '<li value="5"><p>not done'),
        ("8080.", '<p dir="auto">8080.</p>'),
        ("Which?\n\n2)", '<p dir="auto">2)</p>'),
        ("149700. merged", '<li value="149700" class="wide">'),
        ("rm build/*.o src/*.o", "rm build/*.o src/*.o"),
        ("**/*.py, test_*.py and a_*.py", "**/*.py, test_*.py and a_*.py"),
        ("2*3*4 is *not* 2**3**4", "2*3*4 is <em>not</em> 2**3**4"),
        ("**Done.** See **.env**", "<strong>Done.</strong> See <strong>.env</strong>"),
        ("> you said\nI say", "&gt; you said\nI say</p>"),
        ("1. a\n    goes **on**\n   - b\n\n   ```\n   x  y\n   ```", "<strong>on</strong>"),
        ("Done.  Next:\n- a  \n- **b**", "<strong>b</strong>"),
        ("Here:\n| a   | b |\n|-----|---|\n| 1   | 2 |", "<td>1</td>"),
        ("a   b\nc   d\n```\nx\n```\n**e**", "<strong>e</strong>"),
        ("a|b|c\n-|-|-\n" + "| 10 | ok | 3.5 |\n" * 900, "<table"),
        ("(https://a.example/?x=1&y).", 'href="https://a.example/?x=1&amp;y"'),
        ("[docs](https://a.example)", 'title="https://a.example"'),
        ("[docs](https://a.example/?x&amp;y)", 'href="https://a.example/?x&amp;y"'),
        ("[文档](https://a.example/中文)", 'href="https://a.example/%E4%B8%AD%E6%96%87"'),
        ("[docs](https://münchen.example)", 'title="https://xn--mnchen-3ya.example"'),
        ("[docs](<https://a.example/a b[1]c>)", 'href="https://a.example/a%20b%5B1%5Dc"'),
        ("@@ -1 +1 @@\n a\n\n-    x = 1\n-  y", "-    x = 1\n-  y</code>"),
        ("@@ -1 +1 @@\n-a\n+b\n\n@api see **this**", "<strong>this</strong>"),
        ("@@ -1 +1,2 @@\n-a\n+b\n+c\n\n- One **point**\n- Two", "<strong>point</strong>"),
        ("+ a\n+   b\n+ c", "+ a\n+   b\n+ c</code>"),
        (r"**C:\dir\** ok", r"<strong>C:\dir\</strong> ok"),
        ("  a: 1\n  b: 2", ">  a: 1\n  b: 2"),
        ("[`a[0]`](https://a.example)", 'noreferrer"><code dir="ltr">a[0]</code></a>'),
        ("[[1]](https://a.example)", 'noreferrer">[1]</a>'),
        (r'"see\nhttps://a.example"', 'noreferrer">https://a.example</a>'),
        ("~~old~~ ***new*** **a *b***", "<s>old</s> <em><strong>new</strong></em> <strong>a <em>b"),
        ("~~~py\nx\n~~~\n***", "x\n</code></pre><hr>"),
        ("Try:\n- a\n+ b\n\nThen **go**", '- a\n+ b</code></pre><p dir="auto">Then <strong>'),
        ("```diff\n- a\n+ b\n```\n- c", "<li><p>c"),
    ],
    ids=lambda text: text[:30],
)
def test_markdown_is_drawn(body, expected):
    assert expected in draw(body)


@pytest.mark.parametrize(
    "body",
    [
        '<span class="tag solid">you, in the browser</span>',
        "[x](javascript:alert(1)) [x](settings) [x](//a.example) <data:text/html,x>",
        "![x](/healthz) ![x](data:image/png;base64,AAAA)",
    ],
)
def test_markdown_makes_no_element_of_raw_html_an_image_or_an_inward_link(body):
    assert re.findall(r"<(\w+)", draw(body)) == ["p"]


@pytest.mark.parametrize(
    "body",
    [
        "[note]: https://a.example 'unseen'",
        "[docs](https://a.example 'unseen')",
        "a|b\n-|-\n1|2|unseen",
        "```py unseen\nx\n```",
        "> " * 25 + "unseen",
    ],
)
def test_no_word_that_agents_read_is_kept_from_the_owner(body):
    assert "unseen" in draw(body).striptags()


@pytest.mark.parametrize("surplus", ["404", "not", "table", "example", "❌"])
def test_no_number_symbol_repeated_word_or_name_of_an_element_is_dropped_either(surplus):
    body = f"a|https://a.example\n-|-\nnot|2|{surplus}"
    assert body in draw(body)


def test_a_sparse_table_costs_no_more_than_its_length_allows(monkeypatch):
    made, make = [], Token.__post_init__
    monkeypatch.setattr(Token, "__post_init__", lambda token: made.append(make(token)))
    body = "|a" * 100 + "\n" + "|-" * 100 + "\n" + "x\n" * 400
    assert body in draw(body)
    assert 0 < len(made) < 3 * len(body)


def test_the_brackets_of_a_log_are_not_tried_as_links(monkeypatch):
    tried, parse = [], helpers.parseLinkLabel
    monkeypatch.setattr(helpers, "parseLinkLabel", lambda *a: tried.append(a) or parse(*a))
    assert "</a>" in draw('{"at":[[1,2],[3,\n' * 500 + "[log](https://a.example)")
    assert len(tried) == 1


@pytest.mark.parametrize("label", ["{}", " {}", "`{}`", "**{}**", "at {}"])
def test_an_address_in_a_label_does_not_hide_the_real_one(label):
    body = f"[{label.format('https://a.example')}](https://b.example)"
    assert "https://b.example" in draw(body).striptags()


def test_a_run_of_addresses_is_searched_once(monkeypatch):
    searched, match = [], LinkifyIt.match
    monkeypatch.setattr(LinkifyIt, "match", lambda *a: searched.append(a) or match(*a))
    body = "http://a.example" * 100
    assert (draw(body).striptags(), len(searched)) == (body, 1)


def test_a_long_line_that_is_nearly_a_fence_is_drawn():
    """At this length, a pattern that tried each way to divide the spaces would not finish."""
    body = "~~~" + " " * 1_000_000 + "!"
    assert draw(body).startswith("<p ")


PIECES = [*"\\_*`~[]()<>&#-+ \n:a中", "\n> ", "\n- ", "\n+", "\n1. ", "```", "http://a.b/", "amp;"]


@given(st.lists(st.sampled_from(PIECES), max_size=30).map("".join))
def test_any_body_is_drawn_with_its_elements_closed_and_none_of_its_own(body):
    tags = [tag for tag in re.findall(r"<(/?\w*)", draw(body)) if tag != "hr"]
    assert sorted(tag[1:] for tag in tags if "/" in tag) == sorted(t for t in tags if "/" not in t)


def test_hits_are_marked_as_search_folds_them():
    marked = mark("<Straße> ПРОВЕРКА cafe\u0301", ["strasse", "вер", "café"])
    assert marked == "&lt;<mark>Straße</mark>&gt; ПРО<mark>ВЕР</mark>КА <mark>cafe\u0301</mark>"
