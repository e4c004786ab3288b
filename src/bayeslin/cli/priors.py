"""The text of --prior becomes a prior. Its arguments are literals, and nothing is run."""

import ast
import re
from collections.abc import Sequence

from bayeslin.errors import InputError
from bayeslin.fitting.setup import PriorChoice
from bayeslin.priors.stated import ARD, Flat, GPrior, Normal, NormalInverseGamma, Prior, Shrink

_PRIORS = {kind.__name__.lower(): kind for kind in (Normal, Flat, NormalInverseGamma, GPrior, ARD, Shrink)}
# A term may hold an = of its own, as in s(x, k=5)=Flat.
_OPTION = re.compile(rf"(?:(.+)=)?\s*({'|'.join(_PRIORS)})\s*(\(.*\))?", re.IGNORECASE | re.DOTALL)


def parse_priors(texts: Sequence[str]) -> PriorChoice:
    pairs = list(map(_parse, texts))
    if len(pairs) == 1 and not pairs[0][0]:
        return pairs[0][1]
    by_term = dict(pairs)
    if "" in by_term or len(by_term) < len(pairs):
        raise InputError("Give --prior once for all terms, or once for each term, as in --prior 'x=Flat'.")
    return by_term or None


def _parse(text: str) -> tuple[str, Prior]:
    match = _OPTION.fullmatch(text.strip())
    if match is None:
        known = ", ".join(kind.__name__ for kind in _PRIORS.values())
        raise InputError(
            f"--prior {text!r} is none of {known}. Write it as 'Normal(sd=1)', or 'x=Flat' for one term."
        )
    try:
        call = ast.parse(f"prior{match[3] or '()'}", mode="eval").body
        if not (isinstance(call, ast.Call) and isinstance(call.func, ast.Name)):
            raise ValueError
        arguments = list(map(ast.literal_eval, call.args))
        keywords = {str(keyword.arg): ast.literal_eval(keyword.value) for keyword in call.keywords}
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        raise InputError(
            f"The arguments in --prior {text!r} must be numbers or lists of them, as in 'Normal(sd=[1, 2])'."
        ) from None
    try:
        return (match[1] or "").strip(), _PRIORS[match[2].lower()](*arguments, **keywords)
    except (TypeError, ValueError) as error:
        raise InputError(f"In --prior {text!r}: {str(error).replace('.__init__', '').rstrip('.')}.") from None
