"""Hypothesis strategies for settings files, in the many layouts that people save."""

import itertools
import json
import re

from hypothesis import strategies as st

# Each file has this setting, for the user to change while chatd is connected.
MINE = '"before"'
SCALARS = ["1", "1.50", "-0.0", "1e999", "true", '"é // # [x]"', r'"\u00e9\"\\"', '"😀\u2028"']
JSON_SCALARS = [*SCALARS, "null", "1E-400", r'"\ud83d\/"', '"/* Infinity"', "9" * 30]
TOML_SCALARS = [
    *SCALARS,
    *("nan", "-inf", "0xFF", "1_000", r"'C:\x\'", "[]", "{}", "{ a.b = 1, c = [2] }"),
    *("2027-01-01", "07:32:00", "2027-01-01 07:32:00", "2027-01-01T07:32:00.5+02:00"),
    '"""\n[mcp_servers.chatd]\n# no comment\\\n  ""x"""""',
    "'''\nurl = 'x'\n\n'''",
    "[\n  1, # one ]\n  [2],\n]",
]
JSON_SHAPES = {
    "mcpServers": {"other": {"command": 0}, "chatd": {"url": 0, "args": [0], "env": {"A": 0}}},
    "permissions": {"allow": [0], "deny": [0]},
    "hooks": {event: [{"hooks": [{"command": 0}]}] for event in ("Stop", "AfterTool", "Mine")},
    "größe": 0,
}
FORMS = ("heading", "heading", "dotted", "inline")
TOML_SHAPES = {
    "model": 0,
    "mcp_servers": {
        "other": {"url": 0, "env": {"A": 0}},
        "chatd": {"url": 0, "b": 0, "c": {"d": 0}},
    },
    "projects": {"/home/me/a.b": {"trust_level": 0}},
    "tui": {"x": 0},
}


def some_of(draw, shape, scalars):
    """Part of the shape, in any order, with the spelling of a scalar for each 0."""
    if isinstance(shape, dict):
        keys = [key for key in draw(st.permutations(list(shape))) if draw(st.integers(0, 2))]
        return {key: some_of(draw, shape[key], scalars) for key in keys}
    if isinstance(shape, list):
        return [some_of(draw, shape[0], scalars) for _ in range(draw(st.integers(0, 2)))]
    return draw(st.sampled_from(scalars))


def saved(draw, text, line_ends):
    ends = itertools.cycle(draw(st.sampled_from(line_ends)))
    text = text.rstrip("\n") + draw(st.sampled_from(["\n", "", "\n\n", "\n  "]))
    numbers = itertools.count()
    text = re.sub("NOTE", lambda _: f"note {next(numbers)}.", text)
    return draw(st.sampled_from(["", "\ufeff"])) + re.sub("\n", lambda _: next(ends), text)


@st.composite
def jsonc_files(draw):
    def pick(*choices):
        return draw(st.sampled_from(choices))

    def spell(value, indent):
        if isinstance(value, str):
            return value
        is_object = isinstance(value, dict)
        opener, closer = "{}" if is_object else "[]"
        if not value:
            return opener + pick("", "", " ", f"\n{indent}", "/* NOTE */", " // NOTE\n") + closer
        on_lines = bool(unit) and pick(True, True, False)
        inner, text = indent + unit * on_lines, opener
        for number, key in enumerate(value if is_object else range(len(value)), 1):
            if on_lines:
                text += pick("", "", "\n", f"\n{inner}// NOTE", '\n/* NOTE\n "}, */') + f"\n{inner}"
            text += json.dumps(key, ensure_ascii=False) + colon if is_object else ""
            text += spell(value[key], inner) + "," * (number < len(value) or last_comma)
            text += pick("", "", " ", " /* NOTE */", *[" // NOTE ", "// NOTE, }"] * on_lines)
        return text + f"\n{indent}" * on_lines + closer

    unit, colon, last_comma = (
        pick("  ", "    ", "\t", ""),
        pick(": ", ":", " : "),
        pick(False, True),
    )
    content = {"mine": MINE} | some_of(draw, JSON_SHAPES, JSON_SCALARS)
    text = pick("", "// NOTE\n", "\n") + spell(content, "") + pick("", " // NOTE", "\n/* NOTE */")
    return saved(draw, text, [["\n"], ["\r\n"], ["\r"], ["\n", "\r\n", "\r\n"], ["\r\n", "\r"]])


@st.composite
def toml_files(draw):
    def pick(*choices):
        return draw(st.sampled_from(choices))

    def name(keys):
        spelled = (pick(*[key] * 4 * key.isidentifier(), f'"{key}"', f"'{key}'") for key in keys)
        return pick(".", ".", " . ").join(spelled)

    def line(text):
        above = pick("", "", "\n", "# NOTE\n", "\n# NOTE\n\n", "  # [NOTE] = '\n")
        return above + pick("", "", "  ") + text + pick("", "", " ", " # NOTE") + "\n"

    def inline(value):
        if isinstance(value, str):
            return value
        members = ", ".join(name([key]) + equals + inline(item) for key, item in value.items())
        return pick("{%s}", "{ %s }") % members

    def lines(table, path, dotted=()):
        """What stands under the table's own heading. Other headings go to `sections`."""
        text = ""
        for key, value in table.items():
            keys = (*dotted, key)
            form = "inline" if isinstance(value, str) else pick(*FORMS[bool(dotted) * 2 :])
            if form == "heading":
                body = lines(value, (*path, *keys))
                if body or not value or pick(False, True):
                    sections.append(line(pick("[%s]", "[ %s ]") % name((*path, *keys))) + body)
            elif form == "dotted" and value:
                text += lines(value, path, keys)
            else:
                text += line(name(keys) + equals + inline(value))
        return text

    equals, sections = pick(" = ", "=", "\t= "), pick([], ["[[rules]]\na = 1\n[[rules]]\n"])[:]
    top = lines({"mine": MINE} | some_of(draw, TOML_SHAPES, TOML_SCALARS), ())
    text = top + "".join(draw(st.permutations(sections))) + pick("", "# NOTE")
    return saved(draw, text, [["\n"], ["\r\n"], ["\n", "\r\n", "\r\n"], ["\r\n", "\n"]])
