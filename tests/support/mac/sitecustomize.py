"""Gives each of chatd's Pythons what it would find on a Mac. `__init__.py` puts it on the path."""

import os
from pathlib import Path

import platformdirs.macos
import truststore._openssl

from chatd.agents import processes
from chatd.common import trust

platformdirs.PlatformDirs = platformdirs.macos.MacOS
processes.PROC = Path("/no/proc")
trust.HAS_KEYCHAIN = True
# As in python.org's build, OpenSSL knows no authority. Only truststore finds this file's.
os.environ.setdefault("SSL_CERT_FILE", "/no/cert.pem")
os.environ.setdefault("SSL_CERT_DIR", "/no/certs")
truststore._openssl._CA_FILE_CANDIDATES = [str(Path.home() / "keychain.pem")]
