"""Every code block of the README and the manual runs, a page at a time, in an empty folder."""

import os
import re
import subprocess
import sys
from pathlib import Path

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
