import subprocess
import sys

INTERRUPTED = """
import os, signal
from chatd.installation import undoing

undoing.unwind_on_signals()
with undoing.on_failure(lambda: os.kill(os.getpid(), signal.SIGINT)):
    raise OSError("the service did not start")
"""


def test_ctrl_c_on_the_way_back_does_not_hide_the_reason():
    result = subprocess.run([sys.executable, "-c", INTERRUPTED], capture_output=True, text=True)
    assert "did not start" in result.stderr
