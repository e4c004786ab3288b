import io
import sys
from typing import NamedTuple

import pytest

import bayeslin as bl
from bayeslin.cli import main
from tests.cli.tables import FORMULA, MORE, ROWS, write


class Run(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """The current folder, with data.csv, more.csv and a model.npz of the first."""
    monkeypatch.chdir(tmp_path)
    write("data.csv", ROWS), write("more.csv", MORE)
    bl.save(bl.fit(FORMULA, "data.csv"), "model.npz")
    return tmp_path


@pytest.fixture
def run(capsys, monkeypatch):
    """Runs a command in this process."""

    def run(*arguments, stdin=b""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        with pytest.raises(SystemExit) as exited:
            main(list(arguments))
        return Run(exited.value.code, *capsys.readouterr())

    return run
