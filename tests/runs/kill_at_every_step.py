"""Publishes a run into copies of a folder, and is killed one step later in each.

Arguments: the folder, the run to publish again, and where the copies go. A step is any call that
changes the file system.
"""

import itertools
import os
import shutil
import signal
import sys
from pathlib import Path

from quantboost.runs.publishing import publish, taking_turn
from quantboost.runs.record import Findings
from quantboost.runs.saved import SavedRun

CHANGES = {"os.rename", "os.symlink", "os.remove", "os.rmdir", "os.mkdir"}


def publish_until(step, folder, run):
    steps = itertools.count()

    def kill_in_time(event, arguments):
        is_write = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        if (is_write or event in CHANGES) and next(steps) == step:
            os.kill(os.getpid(), signal.SIGKILL)

    findings = Findings(**{name: getattr(run.record, name) for name in Findings.model_fields})
    files = [(file, run.read(file)) for file in run.record.saved.files]
    sys.addaudithook(kill_in_time)
    with taking_turn(folder):
        publish(folder, findings, files, "new", lambda _: run.read("report.html"))


if __name__ == "__main__":
    before, source, copies = map(Path, sys.argv[1:])
    run = SavedRun(source)
    for step in itertools.count():
        folder = shutil.copytree(before, copies / f"{step:03}", symlinks=True)
        if not (child := os.fork()):
            publish_until(step, folder, run)
            os._exit(0)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if status != -signal.SIGKILL:
            sys.exit(status)
