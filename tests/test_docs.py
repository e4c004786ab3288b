"""Every code block of the README and the manual runs, a page at a time, in an empty folder."""

import doctest
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import bayeslin

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if BLOCK.search(page.read_text("utf-8"))
]


def as_python(language, code):
    if language == "python":
        return code
    # CI itself installs and runs make; here that would start the tests over.
    lines = [
        line
        for line in code.replace("\\\n", " ").splitlines()
        if not line.startswith(("pip ", "make ", "git "))
    ]
    command = ["bash", "-euc", "\n".join(lines)]
    return f"__import__('subprocess').run({command!r}, check=True)\n"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page_runs(page, tmp_path):
    script = "\n".join(as_python(*block) for block in BLOCK.findall(page.read_text("utf-8")))
    (tmp_path / "page.py").write_text(script, "utf-8")
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    done = subprocess.run(
        [sys.executable, "page.py"],
        cwd=tmp_path,
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("name", bayeslin.__all__)
def test_every_public_name_is_in_the_reference(name):
    assert getattr(bayeslin, name).__doc__
    assert f"`{name}" in (ROOT / "docs" / "api.md").read_text("utf-8")


def public_docstrings():
    for name in bayeslin.__all__:
        own = getattr(bayeslin, name)
        members = vars(own).items() if isinstance(own, type) else ()
        for title, item in [(name, own), *((f"{name}.{key}", value) for key, value in members)]:
            if ">>>" in (item.__doc__ or "") and not title.split(".")[-1].startswith("_"):
                yield pytest.param(item.__doc__, id=title)


@pytest.mark.parametrize("docstring", list(public_docstrings()))
def test_the_example_in_a_docstring_runs(docstring, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    x, z = rng.uniform(0, 1, (2, 60))
    data = {
        "x": x,
        "z": z,
        "g": np.resize(list("abcde"), 60),
        "y": 2 + np.sin(5 * x) + rng.normal(0, 0.2, 60),
    }
    names = {"bl": bayeslin, "np": np, "data": data, "new": data, "x": x, "y": data["y"]}
    examples = doctest.DocTestParser().get_examples(docstring)
    assert examples
    for example in examples:
        exec(example.source, names)
