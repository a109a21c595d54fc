"""Real git repositories, and what a keeper makes of them."""

import os
import subprocess
from pathlib import Path

from chatd.agents.edits.scanner import Scanner
from chatd.chat.overlaps.rule import collide

CART = "src/cart.py"
VARIABLES = {
    "PATH": os.environ["PATH"],
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_EDITOR": "true",
    **{f"GIT_{who}_NAME": "test" for who in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{who}_EMAIL": "test@example.com" for who in ("AUTHOR", "COMMITTER")},
}


def numbered(count=40, word="line", end="\n"):
    return "".join(f"{word} {number}{end}" for number in range(1, count + 1))


class Tree:
    def __init__(self, root):
        self.root, self._scanner = Path(root).resolve(), None

    @classmethod
    def new(cls, root, branch="main", files=None):
        Path(root).mkdir(parents=True, exist_ok=True)
        (tree := cls(root)).git("init", "--initial-branch", branch)
        files = {CART: numbered(), "README.md": numbered(9, "word")} if files is None else files
        for path, text in files.items():
            tree.write(path, text)
        return tree.commit() if files else tree

    def git(self, *arguments, check=True):
        command = ["git", "-C", self.root, *arguments]
        done = subprocess.run(command, env=VARIABLES, capture_output=True, check=False)
        assert not (check and done.returncode), done
        return os.fsdecode(done.stdout).strip() if check else done.returncode

    def worktree(self, name, start="HEAD"):
        self.git("worktree", "add", "-b", name, root := self.root.with_name(name), start)
        return Tree(root)

    def clone(self, name, *options):
        self.git("clone", *options, self.root.as_uri(), root := self.root.with_name(name))
        return Tree(root)

    def write(self, path, content):
        (file := self.root / path).parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return self

    def change(self, number, text=None, path=CART):
        """Replace a line, counted from 1."""
        lines = (self.root / path).read_bytes().splitlines(keepends=True)
        old = lines[number - 1].rstrip(b"\r\n")
        new = (text or f"{self.root.name} {number}").encode()
        lines[number - 1] = lines[number - 1].replace(old, new)
        return self.write(path, b"".join(lines))

    def commit(self):
        self.git("add", "--all")
        self.git("commit", "--allow-empty", "-m", "Work")
        return self

    def report(self):
        """By one scanner throughout, as a keeper's."""
        self._scanner = self._scanner or Scanner(self.root, self.root, "machine")
        report = self._scanner.scan([])
        return report if self._scanner.is_complete else self.report()

    def changed(self):
        return sorted(file.path for file in self.report().files)

    def meets(self, other):
        ours, theirs = (
            {f.path: f.lines for f in t.report().files if f.lines} for t in (self, other)
        )
        shared = ours.keys() & theirs.keys()
        found = sorted(path for path in shared if collide(ours[path], theirs[path]))
        assert found == sorted(path for path in shared if collide(theirs[path], ours[path]))
        return found

    def conflicts_with(self, other):
        """As git judges the two heads."""
        head = other.git("rev-parse", "HEAD")
        return bool(self.git("merge-tree", "--write-tree", "HEAD", head, check=False))
