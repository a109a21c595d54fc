"""The process of a fake coding client, which must be the parent of its hooks.

Each line on stdin asks for a hook to be run. Each line on stdout is the outcome of one.
"""

import json
import os
import subprocess
import sys
import threading

printing = threading.Lock()


def run(number, command, variables, event, is_heard):
    """If it is not heard, the client has closed its end, as it does with a hook that it gave up."""
    pipe = subprocess.PIPE
    hook = subprocess.Popen(
        ["/bin/sh", "-c", command], env=os.environ | variables, stdin=pipe, stdout=pipe, stderr=pipe
    )
    if not is_heard:
        hook.stdout.close()
    out, err = hook.communicate(event.encode())
    with printing:
        print(
            json.dumps([number, hook.returncode, (out or b"").decode(), err.decode()]), flush=True
        )


for line in sys.stdin:
    threading.Thread(target=run, args=json.loads(line), daemon=True).start()
