"""What `update` reports, and leaves for the next user."""

import os
import stat
import subprocess
import sys

import pytest

import bayeslin as bl


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
def test_saved_rows_are_a_success_though_the_summary_is_lost():
    with open("/dev/full", "w") as full:
        command = [sys.executable, "-m", "bayeslin", "update", "model.npz", "more.csv"]
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, bl.load("model.npz").n_rows) == (0, 80)
    assert "rows were saved" in done.stderr


@pytest.mark.skipif(os.name != "posix", reason="needs permissions")
def test_any_user_can_take_the_lock(run):
    before = os.umask(0o077)
    try:
        assert run("update", "model.npz", "more.csv").status == 0
    finally:
        os.umask(before)
    assert stat.S_IMODE(os.stat(".model.npz.lock").st_mode) == 0o666
