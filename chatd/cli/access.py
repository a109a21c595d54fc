"""Commands for accounts and static tokens. None of them changes "Allow agent chat"."""

import sys

import click

from chatd.auth import accounts, connections
from chatd.cli.database import DATABASE_SETTINGS, on_database
from chatd.cli.output import emit, read_stdin, report, tell
from chatd.cli.setting_flags import with_settings
from chatd.client.rendering import table
from chatd.common.formats import timestamp
from chatd.config import Settings
from chatd.db.cluster import Cluster
from chatd.db.pool import Database
from chatd.errors import CommandError

with_database_settings = with_settings(*DATABASE_SETTINGS)
password_stdin = click.option(
    "--password-stdin", is_flag=True, help="Read the password from stdin."
)
account_option = click.option("--account", "name", required=True, metavar="NAME")


@click.group()
def account() -> None:
    """Add, list and delete accounts."""


@account.command("add")
@click.argument("name")
@password_stdin
@with_database_settings
def add_account(settings: Settings, name: str, password_stdin: bool) -> None:
    """Create an account."""
    accounts.check_name(name)
    password = _new_password(password_stdin)
    on_database(settings, lambda db: accounts.create(db, name, password), create=True)
    emit([f"Created the account {name}."])


@account.command("list")
@with_database_settings
def list_accounts(settings: Settings) -> None:
    """List the accounts."""
    if not settings.database_url and not Cluster(settings.data_dir).exists():
        report(f"there is no database in {settings.data_dir} yet, and so no account.")
        return
    rows = [
        [
            each.name,
            "on" if each.chat_enabled else "off",
            each.latest_seq,
            timestamp(each.created_at),
        ]
        for each in on_database(settings, accounts.every)
    ]
    emit(table(["NAME", "CHAT", "LATEST SEQ", "CREATED"], rows))


@account.command("passwd")
@click.argument("name")
@password_stdin
@with_database_settings
def set_password(settings: Settings, name: str, password_stdin: bool) -> None:
    """Set a password, and sign out every browser."""
    password = _new_password(password_stdin)

    async def work(db: Database) -> None:
        await accounts.set_password(db, await accounts.named(db, name), password)

    on_database(settings, work)
    emit([f"Changed the password of {name}."])


@account.command("delete")
@click.argument("name")
@click.option("--yes", is_flag=True, help="Do not ask.")
@with_database_settings
def delete_account(settings: Settings, name: str, yes: bool) -> None:
    """Delete an account, with its chat and its connections."""
    if not yes and not (
        sys.stdin.isatty() and click.confirm(f"Delete {name} and its whole chat?", err=True)
    ):
        raise CommandError("nothing was deleted. Confirm in a terminal, or pass --yes.")

    async def work(db: Database) -> None:
        await accounts.delete(db, await accounts.named(db, name))

    on_database(settings, work)
    emit([f"Deleted the account {name}."])


@click.group()
def token() -> None:
    """Create static tokens, and list and revoke connections."""


@token.command("create")
@account_option
@click.option("--label", required=True, help="What will use it, to tell it from the others.")
@with_database_settings
def create_token(settings: Settings, name: str, label: str) -> None:
    """Print a new static token. It lasts until it is revoked."""

    async def work(db: Database) -> str:
        return await connections.create_static(db, await accounts.named(db, name), label)

    created = on_database(settings, work)
    tell(f"Created the connection {connections.id_for(created)}. Its token is shown only once.")
    emit([created])


@token.command("list")
@account_option
@with_database_settings
def list_tokens(settings: Settings, name: str) -> None:
    """List an account's connections, OAuth grants included."""

    async def work(db: Database) -> list[connections.Listed]:
        return await connections.of_account(db, (await accounts.named(db, name)).id)

    rows = [
        [
            each.id,
            "static" if each.static else "oauth",
            timestamp(each.created_at),
            each.last_used_at and timestamp(each.last_used_at),
            each.label,
        ]
        for each in on_database(settings, work)
    ]
    emit(table(["CONNECTION", "KIND", "CREATED", "LAST USED", "LABEL"], rows))


@token.command("revoke")
@click.argument("connection_id")
@with_database_settings
def revoke_token(settings: Settings, connection_id: str) -> None:
    """End a connection at once."""

    async def work(db: Database) -> None:
        if not await connections.revoke(db, connection_id, "by an administrator"):
            raise CommandError("there is no such connection. See chatd token list --account NAME.")

    on_database(settings, work)
    emit([f"Revoked the connection {connection_id}."])


def _new_password(from_stdin: bool) -> str:
    if from_stdin:
        return read_stdin().rstrip("\r\n")
    if not sys.stdin.isatty():
        raise CommandError("there is no terminal to ask for the password. Pass --password-stdin.")
    return str(click.prompt("Password", hide_input=True, confirmation_prompt=True, err=True))
