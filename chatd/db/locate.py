"""Turns the settings into a running database."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from chatd.config import Settings
from chatd.db.cluster import Cluster
from chatd.db.urls import describe
from chatd.errors import CommandError


@dataclass(frozen=True)
class Location:
    url: str
    cluster: Cluster | None = None

    def __str__(self) -> str:
        return _private(self.cluster.data_dir) if self.cluster else describe(self.url)


def name_of_database(settings: Settings) -> str:
    return describe(url) if (url := settings.database_url) else _private(settings.data_dir)


def _private(data_dir: Path) -> str:
    return f"the private database in {data_dir}"


@contextmanager
def locate(settings: Settings, *, create: bool) -> Iterator[Location]:
    if settings.database_url:
        yield Location(settings.database_url)
        return
    cluster = Cluster(settings.data_dir)
    if not create and not cluster.exists():
        raise CommandError(
            f"there is no database in {settings.data_dir}, and database_url is unset. Use the "
            "server's configuration and user, or run chatd serve first."
        )
    with cluster:
        yield Location(cluster.url, cluster)
