"""The start of a hook's or a keeper's sitecustomize.py. It changes the constants in timers.json.

Each is changed as its module is imported, so no hook loads what it would not otherwise.
"""

import json
import sys
from importlib.machinery import PathFinder
from pathlib import Path


class Timers:
    def __init__(self, timers):
        self._by_module = {}
        for path, value in timers.items():
            module, _, name = path.rpartition(".")
            self._by_module.setdefault(module, {})[name] = value

    def find_spec(self, name, path, target=None):
        if not (constants := self._by_module.get(name)):
            return None
        spec = PathFinder.find_spec(name, path)
        run = spec.loader.exec_module

        def run_and_change(module):
            run(module)
            assert constants.keys() <= vars(module).keys(), f"{name} lacks one of {constants}"
            vars(module).update(constants)

        spec.loader.exec_module = run_and_change
        return spec


if (file := Path(__file__).with_name("timers.json")).exists():
    sys.meta_path.insert(0, Timers(json.loads(file.read_text())))
