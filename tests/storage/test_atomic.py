import errno
import os
import stat

import pytest

import bayeslin as bl
from tests.storage.editing import SAMPLES


@pytest.fixture(scope="module")
def fit():
    return bl.load(SAMPLES / "linear.npz")


@pytest.mark.parametrize("name", ["model", "model.bin", "m" * 250])
def test_the_file_is_exactly_at_the_path(fit, tmp_path, name):
    bl.save(fit, str(tmp_path / name))
    assert os.listdir(tmp_path) == [name]
    assert bl.load(tmp_path / name).n_rows == fit.n_rows


def test_a_link_is_followed_and_permissions_are_kept(fit, tmp_path):
    real, link = tmp_path / "real", tmp_path / "link"
    real.write_text("old")
    real.chmod(0o640)
    link.symlink_to(real)
    bl.save(fit, link)
    assert link.is_symlink()
    assert stat.S_IMODE(real.stat().st_mode) == 0o640
    assert bl.load(real).n_rows == fit.n_rows


def test_a_new_file_has_the_usual_permissions(fit, tmp_path):
    (tmp_path / "usual").touch()
    bl.save(fit, tmp_path / "new")
    assert (tmp_path / "new").stat().st_mode == (tmp_path / "usual").stat().st_mode


@pytest.mark.parametrize("step", ["fsync", "replace"])
@pytest.mark.parametrize(
    ("failure", "raised"),
    [(OSError(errno.ENOSPC, "No space left"), bl.InputError), (KeyboardInterrupt(), KeyboardInterrupt)],
)
def test_a_failure_leaves_the_old_file_and_nothing_else(fit, tmp_path, monkeypatch, step, failure, raised):
    def fail(*arguments):
        raise failure

    (tmp_path / "model").write_text("old")
    monkeypatch.setattr(os, step, fail)
    with pytest.raises(raised):
        bl.save(fit, tmp_path / "model")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(("name", "cause"), [(".", "is a folder"), ("absent/model", "no folder")])
def test_a_path_that_cannot_be_written_is_explained(fit, tmp_path, name, cause):
    with pytest.raises(bl.InputError, match=cause):
        bl.save(fit, tmp_path / name)
