"""The server's settings: a flag, then `CHATD_` plus the name, then the TOML file."""

import difflib
import os
import re
import tomllib
from collections.abc import Mapping
from ipaddress import IPv4Network, IPv6Network, ip_network
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import platformdirs
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    ValidationError,
)
from yarl import URL

from chatd import DEFAULT_ADDRESS
from chatd.errors import CommandError

SYSTEM_FILE = Path("/etc/chatd/chatd.toml")
SYSTEM_DATA = Path("/var/lib/chatd")
LOOPBACK_HOSTS = ("127.0.0.1", "localhost", "::1")
# A century. Much more than that overflows PostgreSQL's timestamps.
MAX_DAYS = 36_500
MAX_SECONDS = MAX_DAYS * 86_400

# Each setting's value as it was written, and where.
Given = dict[str, tuple[Any, str]]


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def _address(value: object) -> Address:
    match = re.fullmatch(r"(?:\[([0-9a-fA-F:.]+)\]|([\w.-]+)):([0-9]{1,5})", str(value))
    if not match or int(match[3]) > 65_535:
        raise ValueError(f"write HOST:PORT, such as {DEFAULT_ADDRESS}")
    return Address(match[1] or match[2], int(match[3]))


class Addresses(tuple[Address, ...]):
    """The first is where the pages are, unless there is a `public_url`."""

    def __str__(self) -> str:
        return ", ".join(map(str, self))


def _addresses(value: object) -> Addresses:
    items = value if isinstance(value, list) else str(value).split(",")
    return Addresses(dict.fromkeys(_address(str(item).strip()) for item in items or [""]))


def _public_url(value: object) -> str:
    url = URL(str(value))
    if url.scheme not in ("http", "https") or not url.host:
        raise ValueError("write a URL such as https://chat.example.org")
    if url.path != "/" or url.query_string or url.fragment or url.user:
        raise ValueError("give only the scheme, host and port: chatd cannot live under a path")
    return str(url.origin())


def _database_url(value: object) -> str:
    if not str(value).startswith(("postgresql://", "postgres://")):
        raise ValueError("write a URL such as postgresql://USER:PASSWORD@HOST/DATABASE")
    return str(value)


def _networks(value: object) -> tuple[IPv4Network | IPv6Network, ...]:
    items = value if isinstance(value, list) else re.findall(r"[^\s,\[\]\"']+", str(value))
    return tuple(ip_network(str(item), strict=False) for item in items)


def _folder(value: object) -> Path:
    if not isinstance(value, str) or not value:
        raise ValueError("write a path")
    try:
        return Path(value).expanduser().resolve()
    except RuntimeError:
        raise ValueError("its ~ names no home, or its links loop. Write the full path") from None


def _not_a_switch(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("write a number")
    return value


def _default_data_dir() -> Path:
    return SYSTEM_DATA if os.geteuid() == 0 else platformdirs.user_data_path("chatd")


Number = Annotated[float, BeforeValidator(_not_a_switch), Field(allow_inf_nan=False)]
Count = Annotated[int, BeforeValidator(_not_a_switch)]


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True)

    listen: Annotated[Addresses, PlainValidator(_addresses)] = Field(
        _addresses(DEFAULT_ADDRESS), description="HOST:PORT to listen on, or several with commas."
    )
    public_url: Annotated[str | None, PlainValidator(_public_url)] = Field(
        None, description="The URL that agents and browsers use."
    )
    database_url: Annotated[str | None, PlainValidator(_database_url)] = Field(
        None, description="A PostgreSQL URL. Unset, chatd runs a private cluster.", repr=False
    )
    data_dir: Annotated[Path, PlainValidator(_folder)] = Field(
        default_factory=_default_data_dir, description="The folder of the private cluster."
    )
    metrics_listen: Annotated[Address | None, PlainValidator(_address)] = Field(
        None, description="HOST:PORT for Prometheus."
    )
    trusted_proxies: Annotated[tuple[IPv4Network | IPv6Network, ...], PlainValidator(_networks)] = (
        Field((), description="Addresses or networks whose X-Forwarded-For is believed.")
    )
    retention_days: Number = Field(
        14,
        gt=0,
        le=MAX_DAYS,
        description="Days to keep a message. It holds until another is given.",
    )
    cleanup_interval_seconds: Number = Field(
        3600, ge=0, le=MAX_SECONDS, description="Between cleanups. 0 leaves them to a timer."
    )
    send_rate_per_minute: Count = Field(
        600, ge=0, description="Sends for each connection. 0 is no limit."
    )
    max_waiters_per_account: Count = Field(
        2000, gt=0, description="Open waits and streams for each account."
    )
    access_token_seconds: Count = Field(
        2_592_000, gt=0, le=MAX_SECONDS, description="The life of an OAuth access token."
    )
    refresh_grace_seconds: Number = Field(
        86_400, ge=0, le=MAX_SECONDS, description="How long a spent refresh token still works."
    )

    @property
    def url(self) -> str:
        return self.public_url or f"http://{self.listen[0]}"

    def check_listen(self) -> None:
        """A later address may be a container's way in, but not every network's."""
        for address in self.listen:
            if address == self.listen[0] or address.host in ("0.0.0.0", "::"):
                self.check_exposure(address)

    def check_exposure(self, address: Address) -> None:
        if address.host not in LOOPBACK_HOSTS and not self.public_url:
            raise CommandError(
                f"listening on {address} needs public_url. Set it to the URL that agents will "
                f"use, or listen on {DEFAULT_ADDRESS}."
            )


def flag_for(name: str) -> str:
    return "--" + name.replace("_", "-")


def user_file() -> Path:
    return platformdirs.user_config_path("chatd") / "chatd.toml"


def config_file(named: Path | None) -> Path | None:
    # Path.exists() would raise where the folder is closed to this user; os.access says no.
    usual = (file for file in (user_file(), SYSTEM_FILE) if os.access(file, os.F_OK))
    return named or next(usual, None)


def load(flags: Mapping[str, str | None], file: Path | None) -> Settings:
    return validated(given(flags, file))


def given(flags: Mapping[str, str | None], file: Path | None) -> Given:
    from_flags = {name: (value, flag_for(name)) for name, value in flags.items()}
    return (from_file(file) if file else {}) | _set(_from_environment()) | _set(from_flags)


def validated(values: Given) -> Settings:
    try:
        return Settings.model_validate({name: value for name, (value, _) in values.items()})
    except ValidationError as error:
        problem = error.errors()[0]
        name = str(problem["loc"][0])
        reason = problem["msg"].removeprefix("Value error, ")
        raise CommandError(f"bad value for {name} (from {values[name][1]}): {reason}.") from None


def from_file(path: Path) -> Given:
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise CommandError(
            f"cannot read {path}: {error.strerror}. Check the path, and run as a user who may "
            "read it."
        ) from None
    except ValueError as error:
        raise CommandError(f"{path} is not TOML in UTF-8: {error}. Correct the file.") from None
    for key in table:
        if key not in Settings.model_fields:
            meant = _closest(key)
            advice = f"Did you mean {meant}?" if meant else f"The settings are {_names()}."
            raise CommandError(f"unknown setting {key!r} in {path}. {advice}")
    return _set({key: (value, str(path)) for key, value in table.items()})


def _set(values: Given) -> Given:
    """An empty value is none, where the default is none too."""
    return {
        name: (value, origin)
        for name, (value, origin) in values.items()
        if value is not None
        and (value != "" or Settings.model_fields[name].default not in (None, ()))
    }


def _from_environment() -> Given:
    """Other programs own some `CHATD_` names, so only a near miss counts as a mistake."""
    found = {}
    for variable, value in os.environ.items():
        if not variable.startswith("CHATD_"):
            continue
        name = variable.removeprefix("CHATD_").lower()
        if name in Settings.model_fields:
            found[name] = (value, variable)
        elif meant := _closest(name):
            raise CommandError(f"unknown setting {variable}. Did you mean CHATD_{meant.upper()}?")
    return found


def _closest(name: str) -> str | None:
    matches = difflib.get_close_matches(name.lower(), Settings.model_fields, n=1, cutoff=0.7)
    return matches[0] if matches else None


def _names() -> str:
    return ", ".join(Settings.model_fields)
