"""Reads `database_url` as libpq does, for the three clients that use it.

They are asyncpg, psycopg under yoyo, and PostgreSQL's own programs. Each gets only parameters
that all of them follow, so that a URL means the same in every command.
"""

import os
import re
from pathlib import Path
from urllib.parse import urlencode

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from chatd.db import authorities
from chatd.errors import CommandError

TLS_FILES = ("sslrootcert", "sslcert", "sslkey", "sslcrl")
FOLLOWED = {
    *("host", "port", "dbname", "user", "password", "passfile", "options"),
    *("connect_timeout", "target_session_attrs", "krbsrvname", "gsslib"),
    *("sslmode", "sslnegotiation", "ssl_min_protocol_version", "ssl_max_protocol_version"),
    *TLS_FILES,
}
# chatd names its connections, speaks UTF-8, notices a dead peer and picks the primary by itself.
NEEDLESS = {
    *("application_name", "fallback_application_name", "client_encoding", "sslcompression"),
    *("keepalives", "keepalives_idle", "keepalives_interval", "keepalives_count"),
    *("tcp_user_timeout", "load_balance_hosts"),
}
# asyncpg lacks these protections, so only values that demand nothing are accepted.
UNDEMANDING = {
    "channel_binding": ("disable", "prefer"),
    "gssencmode": ("disable", "prefer"),
    "gssdelegation": ("0",),
    "require_auth": (),
    "requirepeer": (),
    "sslcertmode": ("allow",),
    "sslcrldir": (),
    "sslsni": ("1",),
}
INSTEAD = {
    "channel_binding": "To be as sure of the server, put sslmode=verify-full&sslrootcert=system "
    "in its place."
}
MALFORMED = (
    "database_url is not a valid URL. Write postgresql://USER:PASSWORD@HOST:PORT/DATABASE, and "
    "percent-encode the password."
)


def parameters(url: str) -> dict[str, str]:
    """The URL's parameters. One that cannot be followed is refused by name."""
    given = _from_environment() | _parse(url)
    for name, value in given.items():
        if name not in FOLLOWED | NEEDLESS and value not in UNDEMANDING.get(name, ()):
            raise CommandError(
                f"chatd cannot follow {name}, from database_url or its PG variable. "
                + INSTEAD.get(name, "Remove it.")
            )
    found = {name: value for name, value in given.items() if name in FOLLOWED}
    if "," in found.get("host", ""):
        found.setdefault("target_session_attrs", "primary")
    _settle_tls(found)
    return found


def one_for_each_host(found: dict[str, str]) -> list[dict[str, str]]:
    hosts, ports = found.get("host", "").split(","), found.get("port", "").split(",")
    if len(ports) not in (1, len(hosts)):
        raise CommandError("database_url needs one port, or one for each host. Correct it.")
    return [
        found | {"host": host, "port": port}
        for host, port in zip(hosts, ports * len(hosts), strict=False)
    ]


def as_url(scheme: str, found: dict[str, str]) -> str:
    """With everything in the query, where no library takes a name apart wrongly."""
    return f"{scheme}://?{urlencode(_for_a_client(found))}"


def as_conninfo(found: dict[str, str]) -> str:
    return make_conninfo("", **_for_a_client(found))


def describe(url: str) -> str:
    """The URL without its password, even one that was not percent-encoded."""
    url = re.sub(r"([?&](?:ssl)?password=)[^&]*", r"\1...", url)
    return re.sub(r"(://[^:/]*):.*@", r"\1@", url)


def _for_a_client(found: dict[str, str]) -> dict[str, str]:
    if found.get("sslrootcert") == "system":
        found = found | {"sslrootcert": authorities.as_file()}
    return {name: value for name, value in found.items() if value}


def _parse(url: str) -> dict[str, str]:
    try:
        given = {name: str(value) for name, value in conninfo_to_dict(url).items() if value}
    except (psycopg.Error, UnicodeError) as error:
        # libpq's other complaints can quote the password.
        if unknown := re.search(r'invalid URI query parameter: "(\w+)"', str(error)):
            raise CommandError(
                f"database_url has {unknown[1]}, which PostgreSQL does not know. Remove it."
            ) from None
        raise CommandError(MALFORMED) from None
    if "@" in given.get("host", "") or not re.fullmatch(r"[0-9,]*", given.get("port", "")):
        raise CommandError(MALFORMED)
    if not re.fullmatch(r"-?[0-9]+", given.get("connect_timeout", "0")):
        raise CommandError("connect_timeout in database_url is not whole seconds. Correct it.")
    return given


def _from_environment() -> dict[str, str]:
    """The variables that bear on security. Every client reads the others by itself."""
    return {
        name: value
        for option in psycopg.pq.Conninfo.get_defaults()
        if (name := option.keyword.decode()) in (*UNDEMANDING, "sslmode", "sslrootcert")
        and (value := os.environ.get((option.envvar or b"").decode()))
    }


def _settle_tls(found: dict[str, str]) -> None:
    if found.get("sslrootcert") == "system":
        # Anyone can get a certificate from these authorities, so its name must be checked.
        if found.setdefault("sslmode", "verify-full") != "verify-full":
            raise CommandError(
                "sslrootcert=system needs sslmode=verify-full. Correct database_url."
            )
        if not authorities.exist():
            raise CommandError(
                "sslrootcert=system finds no certificate authority on this host. Install "
                "ca-certificates, or name a file as sslrootcert in database_url."
            )
    if found.get("sslmode") in ("verify-ca", "verify-full"):
        found.setdefault("sslrootcert", str(Path("~/.postgresql/root.crt").expanduser()))
    for name in TLS_FILES:
        if name not in found or (name, found[name]) == ("sslrootcert", "system"):
            continue
        if not os.access(found[name], os.R_OK):
            raise CommandError(
                f"{found[name]} is missing, or this user may not read it. Name the right file as "
                f"{name} in database_url"
                + (", or write sslrootcert=system." if name == "sslrootcert" else ".")
            )
