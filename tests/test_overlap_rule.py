"""Which changes of two real working trees are found to meet."""

import itertools
import json
import os
import random
from types import SimpleNamespace
from unittest.mock import create_autospec

import pytest

from chatd.agents.edits import lines
from chatd.agents.edits.follower import QUICK_SECONDS
from chatd.agents.edits.scanner import DESCRIBE_SECONDS, MAX_REPORT_BYTES, Scanner
from chatd.chat.overlaps import trees
from chatd.chat.overlaps.rule import collide
from chatd.common.edits import MAX_FILES
from tests.support.repositories import CART, Tree, numbered

BUDGET = "chatd.agents.edits.scanner.DESCRIBE_SECONDS"


@pytest.fixture(autouse=True)
def scratch_home(folder, monkeypatch):
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.setattr(BUDGET, [3600] * len(DESCRIBE_SECONDS))


@pytest.fixture
def main(folder):
    return Tree.new(folder / "shop")


@pytest.fixture
def pair(main):
    return main.worktree("ana"), main.worktree("bob")


@pytest.mark.parametrize(("line", "found"), [(10, [CART]), (11, [CART]), (9, [CART]), (12, [])])
def test_the_same_or_adjacent_lines_meet_whether_committed_or_not(pair, line, found):
    ana, bob = pair
    assert ana.change(10).meets(bob.change(line)) == found
    assert ana.commit().meets(bob) == ana.meets(bob.commit()) == found
    assert ana.conflicts_with(bob) == bool(found)


def test_the_same_change_is_no_overlap(pair):
    ana, bob = pair
    assert not ana.change(10, "same").change(20).meets(bob.change(10, "same").change(30))


def test_a_change_that_was_undone_is_none(pair):
    ana, bob = pair
    assert ana.change(10).commit().meets(bob.change(10))
    assert not ana.change(10, "line 10").changed()


@pytest.mark.parametrize("seed", range(6))
def test_it_agrees_with_git_on_random_histories(main, seed):
    """The trunk moves between the two forks, but in other lines than the first has changed."""
    draw, outcomes = random.Random(seed), set()

    def work(tree, within):
        for _ in range(draw.randint(1, 2)):
            text = (tree.root / CART).read_text().splitlines(keepends=True)
            for _ in range(draw.randint(1, 2)):
                at = draw.randrange(*within(len(text)))
                new = [f"new {draw.random()}\n" for _ in range(draw.randint(0, 2))]
                text[at : at + draw.randint(0, 2)] = new
            tree.write(CART, "".join(text)).commit()

    for number in range(8):
        main.write(CART, numbered(50, f"round {number}")).commit()
        ana = main.worktree(f"ana{number}")
        work(ana, lambda count: (count - 25, count))
        if draw.random() < 0.5:
            work(main, lambda count: (0, 8))
        bob = main.worktree(f"bob{number}")
        work(bob, lambda count: (count - 25, count))
        outcomes.add(conflicts := ana.conflicts_with(bob))
        assert bool(ana.meets(bob)) == conflicts, number
    assert outcomes == {True, False}


@pytest.mark.parametrize("trunk_moves", [False, True])
@pytest.mark.parametrize("way", ["merge", "rebase", "cherry-pick", "squash", "branch"])
def test_work_that_was_built_on_is_quiet(main, way, trunk_moves):
    ana = main.worktree("ana").change(10, "draft").commit().change(10).commit()
    if trunk_moves:
        main.change(1, "one\nmore").commit()
    bob = main.worktree("bob", "ana" if way == "branch" else "main").change(30).commit()
    if way == "cherry-pick":
        bob.git("cherry-pick", "ana~", "ana")
    elif way == "squash":
        bob.git("merge", "--squash", "ana")
        bob.commit()
    elif way != "branch":
        bob.git(way, "ana")
    bob.write(CART, (bob.root / CART).read_text().replace("ana 10", "better"))
    assert not ana.meets(bob)
    assert not ana.meets(bob.commit())
    assert not ana.change(20).meets(bob)
    assert ana.change(30).meets(bob) == [CART]


def test_both_go_on_in_a_new_file_that_one_has_taken_from_the_other(pair):
    ana, bob = pair
    ana.write("new.py", numbered()).commit()
    bob.git("merge", "ana")
    assert not ana.change(5, path="new.py").meets(bob.change(20, path="new.py"))
    assert ana.meets(bob.change(6, path="new.py")) == ["new.py"]


@pytest.mark.parametrize("way", ["--no-ff", "--squash"])
def test_what_a_trunk_has_merged_is_nobodys_work(main, pair, way):
    ana, bob = pair
    ana.change(10, "draft").commit().change(10).commit()
    assert ana.meets(bob.change(10))
    main.change(30).commit().git("merge", way, "ana")
    main.commit()
    assert not ana.changed()


def test_a_conflict_with_the_trunk_is_not_blamed_on_whoever_has_that(main):
    ana = main.worktree("ana").change(10).commit()
    main.change(10).commit()
    assert not ana.meets(main.worktree("bob").change(30))
    assert not main.changed()


@pytest.mark.parametrize("name", ["dev", "next"])
def test_two_branches_from_a_long_lived_one(main, name):
    long_lived = main.worktree(name).change(10).write("more.py", "more\n").commit()
    ana = main.worktree("ana", name).change(10).change(25)
    long_lived.change(1, "one\ntwo\nthree").commit()
    bob = main.worktree("bob", name).change(25)
    assert (ana.changed(), bob.changed(), ana.meets(bob)) == ([CART], [CART], [])
    assert ana.meets(bob.change(27)) == [CART]


def test_an_agent_on_a_default_branch_of_any_name_with_no_remote(folder):
    main = Tree.new(folder / "shop", "stable").change(30).commit()
    bob = main.worktree("bob").change(10)
    assert not main.changed()
    assert main.change(10).commit().meets(bob) == [CART]


@pytest.mark.parametrize("options", [(), ("--depth=1",), ("--filter=blob:none",)])
def test_two_clones_on_the_default_branch(folder, options):
    origin = Tree.new(folder / "shop", "stable").change(1).commit()
    origin.git("config", "uploadpack.allowFilter", "true")
    ana = origin.clone("ana", *options).change(10).commit()
    origin.change(2, "two\nmore").commit()
    bob = origin.clone("bob", *options)
    objects = sorted(bob.root.glob(".git/objects/**/*"))
    assert not ana.meets(bob.change(9))
    # The others lack the version that ana began from.
    assert ana.meets(bob.change(11)) == ([] if options else [CART])
    assert origin.clone("cat", *options).change(11).commit().meets(bob) == [CART]
    assert sorted(bob.root.glob(".git/objects/**/*")) == objects


def test_a_detached_head(pair):
    ana, bob = pair
    ana.git("switch", "--detach")
    assert ana.change(10).commit().meets(bob.change(10)) == [CART]
    assert ana.report().branch is None


def test_no_commit_yet(folder):
    ana, bob = (Tree.new(folder / name, files={}).write("a.py", name) for name in ("ana", "bob"))
    bob.git("add", "a.py")
    assert ana.meets(bob) == ["a.py"]


def test_no_report_is_made_while_a_rebase_is_under_way(pair):
    ana, bob = pair
    ana.change(10).commit()
    assert bob.change(10).commit().git("rebase", "ana", check=False)
    assert bob.report() is None
    bob.write(CART, numbered()).change(10, "both").git("add", CART)
    assert bob.report() is None
    bob.git("rebase", "--continue")
    assert not ana.meets(bob)


def test_new_files(pair):
    ana, bob = pair
    ana.write("same.py", "same\n").write("other.py", "ana\n").commit()
    assert ana.meets(bob.write("same.py", "same\n").write("other.py", "bob\n")) == ["other.py"]


def test_deleted_files(pair):
    ana, bob = pair
    (ana.root / CART).unlink()
    assert ana.meets(bob.change(30)) == ana.commit().meets(bob) == [CART]
    (bob.root / CART).unlink()
    assert not ana.meets(bob)


def test_a_renamed_file_is_compared_by_its_lines(pair):
    ana, bob = pair
    (ana.change(10).root / CART).rename(ana.root / "basket.py")
    assert not ana.meets(bob.change(30))
    for step in (lambda: ana.git("add", "--all"), ana.commit):
        step()
        assert not ana.meets(bob.change(10, "line 10"))
        assert ana.meets(bob.change(10)) == [CART]
    assert ana.changed() == ["basket.py", CART]


def test_any_two_changes_to_a_binary_file_meet(main):
    main.write("logo.png", b"\0one\n\n\n\n\0two\n").commit()
    ana, bob = main.worktree("ana"), main.worktree("bob")
    ana.write("logo.png", b"\0ana\n\n\n\n\0two\n")
    assert ana.meets(bob.write("logo.png", b"\0one\n\n\n\n\0bob\n")) == ["logo.png"]


@pytest.mark.parametrize("autocrlf", ["true", "false"])
def test_crlf(main, autocrlf):
    main.write(CART, numbered(end="\r\n")).write("lf.txt", numbered()).commit()
    ana, bob = main.clone("ana", f"--config=core.autocrlf={autocrlf}"), main.clone("bob")
    for path in (CART, "lf.txt"):
        ana.change(10, path=path).change(20, "same", path)
        assert not ana.meets(bob.change(20, "same", path))
    assert ana.meets(bob.change(10).change(10, path="lf.txt")) == ["lf.txt", CART]


@pytest.mark.parametrize("name", ["a b", "a\"'b", "a\nb", "корзина", "-a", ":(a)*", "\udcff"])
def test_any_name(main, name):
    main.write(name, numbered()).commit()
    ana, bob = main.worktree("ana").change(10, path=name), main.worktree("bob")
    assert not ana.meets(bob.change(30, path=name).commit())
    assert len(ana.meets(bob.change(10, path=name))) == 1
    assert trees.parse(json.loads(json.dumps(ana.report()))) == ana.report()


def test_ignored_files_links_and_submodules_raise_nothing(main, folder):
    library = Tree.new(folder / "library")
    main.git("-c", "protocol.file.allow=always", "submodule", "add", library.root, "lib")
    main.write(".gitignore", "*.log\n").commit()
    ana, bob = both = [main.worktree("ana"), main.worktree("bob")]
    for tree in both:
        tree.git("-c", "protocol.file.allow=always", "submodule", "update", "--init")
        Tree(tree.root / "lib").change(10, tree.root.name).commit()
        Tree.new(tree.root / "nested")
        tree.write("run.log", tree.root.name)
        os.mkfifo(tree.root / "pipe")
        (tree.root / "link").symlink_to("pipe")
    assert (ana.changed(), ana.meets(bob)) == (["link"], [])


def test_a_formatter_leaves_the_latest_edit_in_a_report_of_a_stated_size(main):
    names = [f"many/{number}.py" for number in range(2 * MAX_FILES)]
    for name in names:
        main.write(name, numbered(400))
    ana, bob = main.commit().worktree("ana"), main.worktree("bob")
    for name in names:
        ana.write(name, numbered(400).replace("0\n", "0;\n").replace("5\n", "5;\n"))
    os.utime(ana.change(10).root / CART)
    assert ana.meets(bob.change(10)) == [CART]
    assert len(ana.changed()) == MAX_FILES
    assert len(json.dumps(ana.report())) <= MAX_REPORT_BYTES


def test_git_writes_nothing_runs_no_helper_and_no_text_is_reported(main, folder):
    ana = main.write("big.bin", "stored elsewhere\n").commit().clone("ana").change(1).commit()
    helper = f"touch {folder}/ran; cat"
    for key in ("diff.external", "diff.x.command", "diff.x.textconv", "filter.x.clean"):
        ana.git("config", key, helper)
    ana.git("config", "core.fsmonitor", helper)
    ana.write(".git/info/attributes", "*.py diff=x\n*.bin filter=x\n").write(".git/index.lock", "")
    ana.change(10, "secret").write("big.bin", "STORED elsewhere\n")
    os.utime(ana.root / "README.md", (1, 1))

    def state():
        return {path: path.stat().st_mtime_ns for path in ana.root.rglob("*")}

    assert ana.meets(main.clone("bob").change(10)) == [CART]
    (ana.root / ".git/index.lock").unlink()
    ana.change(11, "secret")
    before = state()
    assert "secret" not in json.dumps(ana.report())
    assert (state(), (folder / "ran").exists()) == (before, False)


@pytest.mark.parametrize(
    "setting", ["log.showSignature true", "i18n.logOutputEncoding UTF-16", "filter.a.b.clean cat"]
)
def test_no_setting_of_git_hides_a_commit_or_runs_a_program(main, pair, folder, setting):
    ana, _ = pair
    signature = "-----BEGIN PGP SIGNATURE-----\n\n-----END PGP SIGNATURE-----"
    (gpg := folder / "gpg").write_text(
        f"#!/bin/sh\ncat >/dev/null; touch {folder}/ran\n"
        f"printf '\\n[GNUPG:] SIG_CREATED \\n' >&2; echo '{signature}'\n"
    )
    gpg.chmod(0o755)
    for each in (f"gpg.program {gpg}", "commit.gpgSign true", setting):
        main.git("config", *each.split(maxsplit=1))
    assert not ana.changed()
    ana.change(10).commit()
    (folder / "ran").unlink()
    assert [(file.path, file.is_inherited) for file in ana.report().files] == [(CART, False)]
    assert not (folder / "ran").exists()


def test_only_files_with_a_filter_are_left_out(main):
    main.git("config", "filter.x.clean", "cat")
    main.write(".git/info/attributes", "*.bin filter=x\nplain.bin -filter\n")
    for path in ("new/deep/big.bin", "new/deep/plain.bin", "new/deep/a.py"):
        main.write(path, "text\n")
    (main.change(1).root / "README.md").unlink()
    assert main.changed() == ["README.md", "new/deep/a.py", "new/deep/plain.bin", CART]


def test_a_branch_that_is_made_for_work_already_done(pair):
    ana, bob = pair
    ana.git("switch", "--detach")
    assert ana.change(10).commit().meets(bob.change(10))
    ana.git("switch", "-c", "feature")
    assert ana.meets(bob)


def test_a_line_that_was_added_elsewhere_long_ago_is_no_sign_of_a_merge(main):
    main.change(30, "line 30\n@cached").commit()
    ana, bob = main.worktree("ana"), main.worktree("bob")
    assert ana.change(9, "line 9\n@cached").meets(bob.change(10))


def test_a_file_keeps_its_lines_while_it_waits_to_be_described_anew(pair, monkeypatch):
    scanner = Scanner(pair[0].change(10).root, pair[0].root, "machine")
    [before] = scanner.scan([]).files
    pair[0].commit()
    monkeypatch.setattr(BUDGET, [-1])
    assert (scanner.scan([]).files[0].lines, scanner.is_complete) == (before.lines, False)


def while_described(monkeypatch, before, after, times=1):
    """Something else writes to the tree in the midst of a scan."""
    describe, count = lines.Describer.describe, itertools.count()

    def disturbed(*arguments):
        if next(count) >= times:
            return describe(*arguments)
        before()
        found = describe(*arguments)
        after()
        return found

    monkeypatch.setattr(lines.Describer, "describe", disturbed)


@pytest.mark.parametrize("is_hashed_first", [False, True])
@pytest.mark.parametrize("meanwhile", [None, "", numbered()], ids=["gone", "empty", "stashed"])
@pytest.mark.parametrize(("line", "found"), [(10, [CART]), (20, [])])
def test_a_file_that_is_caught_being_replaced(
    pair, monkeypatch, is_hashed_first, meanwhile, line, found
):
    """git deletes a file before it writes it, and many editors empty it."""
    ana, bob = pair
    file = ana.change(10).commit().change(11).root / CART
    text = file.read_text()

    def replace():
        file.unlink(missing_ok=True) if meanwhile is None else file.write_text(meanwhile)

    if not is_hashed_first:
        replace()
    while_described(monkeypatch, replace, lambda: file.write_text(text))
    assert ana.meets(bob.change(line)) == found


def test_a_deletion_is_found_in_a_folder_that_is_never_still(pair, monkeypatch):
    ana, bob = pair
    (ana.root / CART).unlink()
    scratch = (ana.root / CART).with_name("scratch")
    while_described(monkeypatch, scratch.touch, scratch.unlink, times=1000)
    assert ana.meets(bob.change(10))


def test_a_file_that_a_later_look_has_no_time_for_keeps_its_lines(pair, monkeypatch):
    ana, bob = pair
    assert ana.change(10).meets(bob.change(10))
    before = ana.report().files[0].lines
    monkeypatch.setattr(BUDGET, [3600, -1])
    while_described(monkeypatch, lambda: None, lambda: ana.change(10))
    assert ana._scanner.scan([]).files[0].lines == before


def test_a_rebase_in_the_midst_of_a_scan_gives_the_tree_none_of_the_trunks_lines(
    main, pair, monkeypatch
):
    ana, bob = pair
    main.change(10).commit()
    assert not ana.change(30).meets(bob.change(10))
    while_described(monkeypatch, lambda: ana.git("rebase", "--autostash", "main"), lambda: None)
    assert not ana.meets(bob)


def test_what_was_described_across_a_rebase_does_not_stand_until_its_turn(main, pair, monkeypatch):
    ana, bob = pair
    main.change(10).commit()
    assert not ana.change(30).meets(bob.change(10))
    theirs, latest = bob.report().files[0].lines, Scanner._latest

    def after_a_rebase(*arguments):
        monkeypatch.setattr(Scanner, "_latest", latest)
        ana.git("rebase", "--autostash", "main")
        return latest(*arguments)

    monkeypatch.setattr(Scanner, "_latest", after_a_rebase)
    monkeypatch.setattr(BUDGET, [3600, -1])
    assert not collide(ana._scanner.scan([]).files[0].lines, theirs)


def test_an_edit_in_the_midst_of_a_scan_calls_for_another(pair, monkeypatch):
    ana, _ = pair
    scanner = Scanner(ana.change(10).commit().root, ana.root, "machine")
    while_described(monkeypatch, lambda: None, lambda: ana.change(20))
    scanner.scan([])
    assert scanner.may_have_changed()


def test_a_file_that_is_never_still_leaves_time_for_the_hook_that_waits(pair, monkeypatch):
    """The clock is the test's, and each file of a backlog takes a twentieth of a second."""
    ana, _ = pair
    for number in range(60):
        ana.write(f"{number}.py", numbered())
    log = ana.write("log", "0\n").root / "log"
    slow = create_autospec(lines.Describer._lines, side_effect=lines.Describer._lines)
    clock = SimpleNamespace(monotonic=lambda: slow.call_count / 20)
    monkeypatch.setattr(lines.Describer, "_lines", slow)
    monkeypatch.setattr(lines, "time", clock)
    monkeypatch.setattr(BUDGET, DESCRIBE_SECONDS)
    while_described(monkeypatch, lambda: None, lambda: log.write_text("1\n"), times=1000)
    files = Scanner(ana.root, ana.root, "machine").scan([]).files
    assert next(file.lines for file in files if file.path == "log")
    assert clock.monotonic() < QUICK_SECONDS
