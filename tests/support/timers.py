"""Runs chatd with some of its constants changed, so that a test need not sit out a timer.

python -P tests/support/timers.py '{"chatd.chat.waiting.rooms.POLL_SECONDS": 3600}' serve
"""

import importlib
import json
import sys

from chatd.cli.main import main

for path, value in json.loads(sys.argv.pop(1)).items():
    module_name, _, name = path.rpartition(".")
    module = importlib.import_module(module_name)
    assert hasattr(module, name), f"{path} does not exist"
    setattr(module, name, value)
main()
