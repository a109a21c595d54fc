"""The system's certificate authorities as one file, for `sslrootcert=system`.

OpenSSL looks in a file and in folders. asyncpg, and PostgreSQL's programs before version 16, take
only a file, so what the folders add is gathered into a temporary one.
"""

import atexit
import functools
import os
import re
import ssl
import tempfile
from contextlib import suppress
from pathlib import Path

CERTIFICATE = re.compile(rb"-----BEGIN ((?:TRUSTED )?CERTIFICATE)-----.+?-----END \1-----", re.S)
# In a folder, OpenSSL trusts only the files that are named by the hash of their subject.
HASHED_NAME = "[0-9a-f]" * 8 + ".[0-9]*"
# For python.org's Python on macOS, whose OpenSSL has no file of its own.
APPLES_FILE = "/etc/ssl/cert.pem"


def exist() -> bool:
    return bool(_in_file() or _in_folders())


def as_file() -> str:
    if _in_folders() <= _in_file():
        return _system_file()
    # A cleaner of temporary files may have deleted it, and then anyone could take its name.
    if not os.fstat(_gathered()[0]).st_nlink:
        os.close(_gathered()[0])
        _gathered.cache_clear()
    return _gathered()[1]


@functools.cache
def _gathered() -> tuple[int, str]:
    descriptor, path = tempfile.mkstemp(prefix="chatd-authorities-", suffix=".pem")
    atexit.register(Path(path).unlink, missing_ok=True)
    Path(path).write_bytes(b"\n".join(_in_file() | _in_folders()))
    return descriptor, path


def _system_file() -> str:
    system = ssl.get_default_verify_paths()
    usual = system.openssl_cafile if Path(system.openssl_cafile).exists() else APPLES_FILE
    return os.environ.get(system.openssl_cafile_env, usual)


@functools.cache
def _in_file() -> set[bytes]:
    return _certificates(Path(_system_file()))


@functools.cache
def _in_folders() -> set[bytes]:
    system = ssl.get_default_verify_paths()
    folders = os.environ.get(system.openssl_capath_env, system.openssl_capath).split(os.pathsep)
    files = (file for folder in folders if folder for file in Path(folder).glob(HASHED_NAME))
    return {certificate for file in files for certificate in _certificates(file)}


def _certificates(file: Path) -> set[bytes]:
    with suppress(OSError):
        return {found[0] for found in CERTIFICATE.finditer(file.read_bytes())}
    return set()
