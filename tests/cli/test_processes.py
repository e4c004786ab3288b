"""What only a real process shows: imports, pipes, signals, locks and a full disk."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from subprocess import DEVNULL, PIPE

import pytest

import bayeslin as bl
from tests.cli.tables import MORE, ROWS, write

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs signals and resource limits")

COMMAND = [sys.executable, "-m", "bayeslin"]
UPDATE = [*COMMAND, "update", "model.npz", "more.csv"]


def imported(*arguments):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *COMMAND[1:], *arguments],
        capture_output=True,
        text=True,
        check=True,
    )
    return {line.rpartition("|")[2].strip().partition(".")[0] for line in done.stderr.splitlines()}


def test_help_imports_nothing_heavy():
    assert not imported("--help") & {"numpy", "rich"}


def test_a_small_fit_imports_no_compiler_and_no_frames():
    heavy = {"numba", "pandas", "matplotlib", "rich"}
    assert not imported("fit", "data.csv", "y ~ s(x)", "-o", "new.npz") & heavy


@pytest.mark.parametrize("arguments", [["predict", "model.npz", "more.csv"], ["show", "model.npz"]])
def test_a_closed_pipe_is_quiet(arguments):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*COMMAND, *arguments], stdout=writer, stderr=PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (0, b"")


def test_files_are_written_though_no_one_reads_the_messages():
    reader, writer = os.pipe()
    os.close(reader)
    write("twins.csv", {"g": ["a", "A", "a", "A"], "y": [1, 2, 3, 5]})
    status = subprocess.call(
        [*COMMAND, "fit", "twins.csv", "y ~ g", "-o", "new"], stdout=writer, stderr=writer
    )
    os.close(writer)
    assert (status, bl.load("new").n_rows) == (0, 4)


def test_ctrl_c_is_quiet():
    os.mkfifo("slow.csv")
    process = subprocess.Popen(
        [*COMMAND, "fit", "slow.csv", "y ~ x"],
        stderr=PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    # This returns once the command has opened the other end.
    with open("slow.csv", "w"):
        process.send_signal(signal.SIGINT)
    assert (process.communicate()[1].strip(), process.returncode) == (b"", 130)


def test_an_ascii_stdout():
    def output(*arguments):
        environment = {**os.environ, "PYTHONIOENCODING": "ascii"}
        return subprocess.run([*COMMAND, *arguments], env=environment, capture_output=True, check=True).stdout

    assert b"g[\\xe7]" in output("show", "model.npz")
    assert ",ç,".encode() in output("predict", "model.npz", "more.csv")


def test_redirections_cannot_overwrite_the_data():
    before = Path("data.csv").read_bytes()
    with open("data.csv") as data:
        assert subprocess.call([*COMMAND, "fit", "-", "y ~ x", "-o", "data.csv"], stdin=data) == 2
    with open("data.csv", "a") as data:
        assert subprocess.call([*COMMAND, "predict", "model.npz", "data.csv"], stdout=data) == 2
    assert Path("data.csv").read_bytes() == before


def test_a_full_disk_leaves_the_old_model(folder):
    import resource

    before = Path("model.npz").read_bytes()
    limit = len(before) // 2
    done = subprocess.run(
        UPDATE,
        capture_output=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
    )
    assert (done.returncode, Path("model.npz").read_bytes()) == (2, before)
    assert b"Cannot write 'model.npz'" in done.stderr
    assert not list(folder.glob(".*.tmp"))


def test_updates_at_once_lose_no_rows():
    os.symlink("model.npz", "link.npz")
    processes = [
        subprocess.Popen([*COMMAND, "update", name, "more.csv"], stdout=DEVNULL)
        for name in ("model.npz", "link.npz", "model.npz")
    ]
    assert [process.wait() for process in processes] == [0, 0, 0]
    assert bl.load("model.npz").n_rows == 60 + 3 * 20


def test_kills_while_saving_leave_the_old_model_or_the_new(folder):
    old = bl.Model(bl.Intercept() + bl.Fourier(3, 200, on="x"), bl.Normal(sd=1), 0.3, solver="dense")
    old = old.fit(ROWS, "y")
    evidences = [old.log_evidence, pytest.approx(old.update(MORE).log_evidence)]
    for delay in (0, 0.002, 0.01):
        bl.save(old, "model.npz")
        before = set(folder.glob(".*.tmp"))
        process = subprocess.Popen(UPDATE, stdout=DEVNULL, stderr=DEVNULL)
        while process.poll() is None and set(folder.glob(".*.tmp")) == before:
            time.sleep(0.0002)
        time.sleep(delay)
        process.kill()
        assert process.wait() in (0, -signal.SIGKILL)
        assert bl.load("model.npz").log_evidence in evidences
