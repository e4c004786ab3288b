"""Every example runs, draws its figure, and shows what its page of the manual says it shows."""

import re
import runpy
from pathlib import Path

import pytest
from matplotlib import pyplot

ROOT = Path(__file__).parents[2]
POINTS = {
    "bandwidth": lambda names, _: (
        names["held_out"][names["choices"]["the evidence"]]
        < names["held_out"][names["choices"]["training error"]]
    ),
    "classify_curves": lambda names, _: sum(names["right"]) > 0.9 * len(names["right"]),
    "million_rbfs": lambda _, text: len(set(re.findall(r"([\d.]+) effective", text)[1:])) == 1,
    "overconfident_line": lambda _, text: "use s(x)" in text and "nothing wrong" in text,
    "polynomial_orders": lambda _, text: re.findall(r"order (\d) wins", text) == ["6", "3", "2"],
    "ridge": lambda names, _: names["gap"] < 1e-9,
}


@pytest.mark.parametrize("name", sorted(path.stem for path in (ROOT / "examples").glob("*.py")))
def test_example(name, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    names = runpy.run_path(str(ROOT / "examples" / f"{name}.py"))
    pyplot.close("all")
    assert (tmp_path / f"{name}.png").read_bytes().startswith(b"\x89PNG")
    assert f"(figures/{name}.png)" in (ROOT / "docs" / "examples.md").read_text("utf-8")
    if name in POINTS:
        assert POINTS[name](names, capsys.readouterr().out)
