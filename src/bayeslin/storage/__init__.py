"""Fits as files: arrays and JSON in one .npz, which runs no code when it is opened."""

from collections.abc import Callable, Sequence
from typing import Any

from bayeslin import __version__
from bayeslin.api.model import Posterior
from bayeslin.errors import InputError
from bayeslin.storage.archive import Damaged, Foreign, blaming_the_file, opened, write_archive
from bayeslin.storage.atomic import FileError, PathName, checked_path, replacing
from bayeslin.storage.codec import Decoder, Encoder, build
from bayeslin.storage.migrations import migrate
from bayeslin.storage.validation import consistent, tried_out

__all__ = ["load", "save"]

FORMAT, VERSION = "bayeslin", 2

Function = Callable[..., Any]


def save(fit: Posterior, path: PathName) -> None:
    """Write a fit to exactly `path`. Whatever goes wrong, a file that was there is whole: old or new.

    >>> bl.save(bl.fit("y ~ s(x)", data), "model.npz")
    >>> fit = bl.load("model.npz")
    """
    if not isinstance(fit, Posterior):
        raise InputError(
            f"save takes a fit and then a path, not a {type(fit).__name__}. Of a stream, save .posterior()."
        )
    encoder = Encoder()
    state, columns = encoder.encode(fit.state), fit.state.setup.basis.size
    try:
        consistent(build(Decoder(encoder.arrays.__getitem__, encoder.functions).decode(state)), columns)
    except Damaged as error:
        raise InputError(f"This fit is not saved, since its file would not open again: {error}.") from error
    header = {
        "format": FORMAT,
        "version": VERSION,
        "written_by": __version__,
        "columns": columns,
        "functions": [getattr(f, "__name__", type(f).__name__) for f in encoder.functions],
        "hyperparameters": [own.name for own in fit.state.objective.hyperparameters],
        "state": state,
    }
    with replacing(path) as stream:
        write_archive(stream, header, encoder.arrays)


def load(path: PathName, functions: Function | Sequence[Function] = ()) -> Posterior:
    """The fit that `save` wrote.

    Args:
        path: The model file.
        functions: A file holds no code, so a model with `Custom(f)` needs f again. Give several as a list, in
            the order in which they first appear in the basis.

    >>> bl.save(bl.fit("y ~ x", data), "line.npz")
    >>> bl.load("line.npz").predict(new)
    """
    name = checked_path(path)
    try:
        with opened(name) as (header, take_array):
            _require_version(name, header)
            decoder = Decoder(take_array, _given_functions(name, header.get("functions", []), functions))
            records = decoder.decode(header.get("state"))
        with blaming_the_file("its parts are not those of its format version"):
            migrate(records, header["version"])
        state = consistent(build(records), header.get("columns"))
        state = tried_out(state, header.get("hyperparameters"), has_functions=bool(decoder.functions))
        return Posterior(state)
    except Foreign:
        raise InputError(
            f"{name!r} is not a bayeslin model file. Make one with `bayeslin fit -o` or bl.save."
        ) from None
    except Damaged as error:
        cause = str(error)[:400]
        raise InputError(
            f"The model file {name!r} is damaged: {cause}. Restore a copy, or fit again."
        ) from error
    except OSError as error:
        raise FileError(f"Cannot read the model file {name!r}: {error.strerror}.") from None


def _require_version(name: str, header: dict[str, Any]) -> None:
    if header.get("format") != FORMAT:
        raise Foreign
    version = header.get("version")
    if type(version) is not int or version < 1:
        raise Damaged("it has no format version")
    if version > VERSION:
        raise InputError(
            f"{name!r} was written by a newer bayeslin, in format version {version}; this one reads up to "
            f"version {VERSION}. Upgrade bayeslin."
        )


def _given_functions(name: str, needed: object, functions: object) -> list[Function]:
    if not isinstance(needed, list):
        raise Damaged("its list of functions is not a list")
    given: list[Any] = list(functions) if isinstance(functions, list | tuple) else [functions]
    if len(given) == len(needed) and all(map(callable, given)):
        return given
    if not needed:
        raise InputError(f"The model in {name!r} has no Custom basis, so leave out functions=.")
    raise InputError(
        f"The model in {name!r} has a Custom basis, and a file holds no code. Open it in Python with "
        f"bl.load(path, functions=[...]), giving again: {', '.join(map(repr, needed))[:200]}."
    )
