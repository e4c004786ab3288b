"""What other systems and libraries do differently, shown by stand-ins for them."""

import os
import subprocess
import sys
import threading
from contextlib import contextmanager
from types import SimpleNamespace

import psutil
import pytest

from bayeslin import memory, threads
from bayeslin.storage.atomic import replacing


class Mkl(threading.local):
    """A BLAS with a limit for each thread."""

    internal_api, num_threads = "mkl", 4

    def set_num_threads(self, count):
        self.num_threads = count

    @contextmanager
    def limit(self, limits):
        before, self.num_threads = self.num_threads, limits
        yield
        self.num_threads = before


def test_every_thread_limits_mkl(monkeypatch):
    mkl = Mkl()
    monkeypatch.setattr(threads, "_blas", lambda: SimpleNamespace(lib_controllers=[mkl], limit=mkl.limit))
    assert threads.thread_map(lambda _: mkl.num_threads, range(3)) == [1, 1, 1]
    assert threads.workers() == 4


def test_a_blas_that_cannot_be_seen(monkeypatch):
    unseen = threads.ThreadpoolController().select(internal_api="accelerate")
    monkeypatch.setattr(threads, "_blas", lambda: unseen)
    monkeypatch.setattr(os, "cpu_count", lambda: 6)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setenv("VECLIB_MAXIMUM_THREADS", "3")
    assert threads.workers() == 3
    assert threads.thread_map(lambda _: threads.workers(), range(2)) == [1, 1]


@pytest.mark.parametrize(("limit", "expected"), [("max\n", None), (str(2**63), None), ("4096\n", 4096)])
def test_a_container_s_memory(tmp_path, monkeypatch, limit, expected):
    (tmp_path / "v1").write_text(limit)
    monkeypatch.setattr(memory, "_CGROUP_LIMITS", [tmp_path / "v2", tmp_path / "v1"])
    assert memory.available_bytes.__wrapped__() == (expected or psutil.virtual_memory().total)


def test_a_file_is_replaced_once_its_reader_has_closed_it(tmp_path, monkeypatch):
    refusals, replace = [PermissionError(13, "Access is denied")] * 3, os.replace

    def on_windows(*names):
        if refusals:
            raise refusals.pop()
        replace(*names)

    monkeypatch.setattr(os, "replace", on_windows)
    with replacing(tmp_path / "model") as stream:
        stream.write(b"new")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"new"]


@pytest.mark.parametrize("is_terminal", [True, False])
def test_only_a_terminal_is_told_of_compiling_and_only_once(tmp_path, is_terminal):
    program = (
        f"import sys; sys.stderr.isatty = lambda: {is_terminal}\n"
        "from numpy import ones\n"
        "from bayeslin.linalg.band import substitute_bidiagonal as loop\n"
        "loop(ones(2), ones((2, 2))), loop(ones(2), ones((2, 2), order='F'))"
    )
    environment = {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path)}
    for count in (1, 0) if is_terminal else (0,):
        done = subprocess.run(
            [sys.executable, "-c", program], env=environment, capture_output=True, check=True
        )
        assert (done.stdout, done.stderr.count(b"is compiling")) == (b"", count)


def test_a_damaged_numba_cache_is_mended(tmp_path):
    source = "from bayeslin.linalg.compiled import compiled\n@compiled\ndef twice(x): return 2 * x\n"
    (tmp_path / "loop.py").write_text(source + "print(twice(21), len(twice.stats.cache_hits))")

    def run():
        environment = {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        return subprocess.check_output(
            [sys.executable, tmp_path / "loop.py"], env=environment, text=True
        ).split()

    assert run() == ["42", "0"]
    for pattern in ("*.nbc", "*.nbi"):
        (path,) = tmp_path.rglob(pattern)
        path.write_bytes(path.read_bytes()[:40])
        assert run() == ["42", "0"]
    assert run() == ["42", "1"]
