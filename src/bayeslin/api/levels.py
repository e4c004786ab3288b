"""A warning about levels that look like one level typed in two ways."""

import unicodedata
import warnings

from bayeslin.fitting.setup import Setup


class SimilarLevelsWarning(UserWarning):
    """Two levels differ only in letter case, character width or a final full stop."""


def warn_of_similar_levels(setup: Setup) -> None:
    """Levels such as North and north stay apart, since only the user can tell whether they are one."""
    for on, levels in setup.basis.known_levels().items():
        seen: dict[str, str] = {}
        for level in levels.tolist() if levels.dtype.kind == "U" else ():
            twin = seen.setdefault(unicodedata.normalize("NFKC", level).casefold().rstrip("."), level)
            if twin != level:
                message = f"In {on!r}, {twin!r} and {level!r} are two levels. Respell them if they are one."
                warnings.warn(message, SimilarLevelsWarning, stacklevel=3)
                break
