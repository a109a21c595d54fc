"""Connecting one client, and disconnecting it."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import tomlrt

from chatd.agents import paths
from chatd.agents.install import edits
from chatd.agents.install.documents import Document, read_bytes, require_writable, write_bytes
from chatd.agents.install.programs import chatd_command
from chatd.agents.install.settings import Connectable, Setting, as_text, follow, in_shell
from chatd.agents.paths import short
from chatd.agents.record import Options, launcher_file, record_file
from chatd.client import files
from chatd.client.api import sign_ins_file
from chatd.common.formats import Json
from chatd.errors import CommandError

# Where the launcher names chatd.
COMMAND_LINE = re.compile(r"(?m)^chatd=(.*)")


def connected() -> list[str]:
    return list(files.read(record_file()))


def connect(client: Connectable, options: Options) -> list[str]:
    """Return what was changed, a line for each thing."""
    launcher = launcher_file()
    settings = client.settings(launcher)
    # Every file is read and changed in memory first, so one that is unusable stops them all.
    documents = {setting.file: Document(setting.file) for setting in settings}
    earlier = files.read(record_file()).get(client.name, {})
    receipts = list(earlier.get("settings", []))
    changes = list(_edit(documents, settings, receipts))

    own_files = client.own_files(launcher)
    entry = {
        "options": options._asdict(),
        "settings": receipts,
        "spellings": {
            str(file): document.lost_spellings() + earlier.get("spellings", {}).get(str(file), [])
            for file, document in documents.items()
        },
        "files": sorted({*earlier.get("files", []), *map(str, own_files)}),
        "new_files": sorted(
            {*earlier.get("new_files", []), *(str(f) for f in documents if not os.path.lexists(f))}
        ),
    }
    # The receipts come first, so that even a run that fails half-way can be taken back.
    with files.editing(record_file()) as record:
        record[client.name] = entry
    if earlier and earlier["options"] != entry["options"]:
        changes.append(f"updated {short(record_file())}")
    changes += _write(launcher, launcher_text(), 0o700)
    for failure in paths.failure_files(client.name):
        failure.unlink(missing_ok=True)
    for file, text in own_files.items():
        changes += _write(file, text, 0o644)
    return changes + list(_save(client, documents))


def settings_to_merge(client: Connectable, options: Options) -> dict[str, str]:
    """What each of the client's files should hold. Only chatd's own folder is written to."""
    launcher, contents = launcher_file(), dict[Path, Json]()
    for setting in client.settings(launcher):
        *path, key = setting.keys
        parent = contents.setdefault(setting.file, {})
        for step in path:
            parent = parent.setdefault(step, {})
        parent[key] = [*parent.get(key, []), setting.value] if setting.in_list else setting.value
    texts = {
        file: tomlrt.dumps(content) if file.suffix == ".toml" else as_text(content)
        for file, content in contents.items()
    }
    printed = {short(file): text for file, text in (texts | client.own_files(launcher)).items()}
    with files.editing(record_file()) as record:
        entry = record.get(client.name)
        if not entry or "printed" in entry:
            unedited: Json = {"settings": [], "files": [], "new_files": []}
            record[client.name] = unedited | {"options": options._asdict(), "printed": [*printed]}
        elif Options.of(client.name) != options:
            raise CommandError(
                "it is connected with other options, which these settings would replace. Pass the "
                f"same ones, or run chatd disconnect {client.name} first."
            )
    _write(launcher, launcher_text(), 0o700)
    return printed


def disconnect(client: Connectable) -> list[str]:
    entry: Json = files.read(record_file())[client.name]
    copies: list[Json] = [
        edits.receipt_for(copy) | {"existing_keys": 0} for copy in client.copies()
    ]
    receipts = [*entry["settings"], *(copy for copy in copies if Path(copy["file"]).exists())]
    documents = _documents(Path(receipt["file"]) for receipt in receipts)
    for file, document in documents.items():
        document.spellings += entry.get("spellings", {}).get(str(file), [])
    for receipt in reversed(receipts):
        edits.take_back(documents[Path(receipt["file"])], receipt)
    for document in documents.values():
        edits.remove_stray_hooks(document)
    changes = list(_save(client, documents))
    emptied = [file for file in entry["new_files"] if Document(Path(file)).is_blank()]
    with files.editing(record_file()) as record:
        # On macOS, 0.2.0 put the launcher beside the sign-ins.
        unused = [launcher_file(), sign_ins_file().with_name("hook")] if len(record) == 1 else []
        for file in map(Path, [*emptied, *entry["files"], *unused]):
            if file.exists():
                file.unlink()
                changes.append(f"removed {short(file)}")
        for folder in {Path(file).parent for file in entry["files"]}:
            if folder.name == "chatd":
                with suppress(OSError):
                    folder.rmdir()
        del record[client.name]
    if not connected():
        record_file().unlink()
    if printed := entry.get("printed"):
        changes.append(f"left what you merged by hand. Remove it from {' and '.join(printed)}")
    return changes


def lead_hooks_to(command: Path) -> None:
    """Change nothing else in the launcher, since the settings may be an earlier release's."""
    if text := read_bytes(launcher_file()):
        line = f"chatd={in_shell(command)}"
        _write(launcher_file(), COMMAND_LINE.sub(lambda _: line, text.decode(), count=1), 0o700)


def _documents(files: Iterable[Path]) -> dict[Path, Document]:
    """Two profiles may link to one file, and the second save must not undo the first."""
    real: dict[Path, Document] = {}
    return {file: real.setdefault(file.resolve(), Document(file)) for file in files}


def _edit(
    documents: dict[Path, Document], settings: list[Setting], receipts: list[Json]
) -> Iterator[str]:
    """Make the documents hold the settings, and `receipts` match. Yields what gave way to them."""
    additions = {
        (setting.file, *setting.keys): edits.additions(documents[setting.file], setting)
        for setting in settings
    }
    for receipt in receipts[::-1]:
        document = documents.get(Path(receipt["file"]))
        wanted = next((s for s in settings if edits.is_for(receipt, s)), None)
        if document and not (wanted and edits.holds(document, wanted)):
            edits.take_back(document, receipt)
            receipts.remove(receipt)
    for document in documents.values():
        if edits.remove_stray_hooks(document, settings):
            yield f"removed the hooks of another copy of chatd from {short(document.file)}"
    for setting in settings:
        has_receipt = any(edits.is_for(receipt, setting) for receipt in receipts)
        if not edits.holds(documents[setting.file], setting):
            receipts.append(edits.add(documents[setting.file], setting))
            if kept := additions[setting.file, *setting.keys]:
                follow(documents[setting.file].content, setting.keys).update(kept)
            if "replaced" in receipts[-1]:
                yield f"replaced the server named chatd in {short(setting.file)}"
        elif not has_receipt and edits.is_ours(setting.value):
            # It is chatd's own, and came with settings that were copied from another machine.
            receipts.append(edits.receipt_for(setting) | {"existing_keys": 0})


def _write(file: Path, text: str, mode: int) -> list[str]:
    if read_bytes(file) == text.encode():
        return []
    write_bytes(file, text.encode(), mode)
    return [f"wrote {short(file)}"]


def _save(client: Connectable, documents: dict[Path, Document]) -> Iterator[str]:
    client.follow_edits(documents)
    changed = {d.file: d for d in documents.values() if d.content != d.original}
    # A client's files belong together, so one that is read-only stops them all.
    for file in changed:
        require_writable(file)
    for file, document in changed.items():
        client.save(document)
        keys = [
            key
            for key in document.original | document.content
            if document.original.get(key) != document.content.get(key)
        ]
        yield f"changed {' and '.join(keys)} in {short(file)}"


def launcher_text() -> str:
    values = {
        "STATE_HOME": paths.state_home(),
        "SESSIONS": paths.sessions_folder().parent,
        "CHATD": chatd_command(),
    }
    words = {name: in_shell(path) for name, path in values.items()}
    # On macOS the two are apart, unless the variable is set. It must then stay empty.
    folder = launcher_file().parent
    words["CONFIG_HOME"] = in_shell(folder.parent) if folder == sign_ins_file().parent else "''"
    template = Path(__file__).with_name("launcher.sh").read_text()
    return re.sub(r"@([A-Z_]+)@", lambda name: words[name[1]], template)
