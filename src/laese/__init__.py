"""Smooth densities from ordered and truncated data."""

from importlib import import_module
from typing import TYPE_CHECKING

from laese.version import __version__ as __version__

# Each name is imported on first use, so that a command or a Dask worker loads only what it runs.
_MODULES = {
    "Aggregate": "fitting.aggregate",
    "FixedDegree": "fitting.fixed_degree",
    "Smooth": "fitting.smooth",
    "Summary": "fitting.summary",
    "fit": "fitting.api",
    "fit_truncated": "truncation.api",
    "from_factors": "laws.known",
    "from_marginals": "laws.known",
    "load": "laws.storage",
    "summarize": "fitting.summary",
    "summarize_truncated": "truncation.summary",
}

if TYPE_CHECKING:
    from laese.fitting.aggregate import Aggregate as Aggregate
    from laese.fitting.api import fit as fit
    from laese.fitting.fixed_degree import FixedDegree as FixedDegree
    from laese.fitting.smooth import Smooth as Smooth
    from laese.fitting.summary import Summary as Summary
    from laese.fitting.summary import summarize as summarize
    from laese.laws.known import from_factors as from_factors
    from laese.laws.known import from_marginals as from_marginals
    from laese.laws.storage import load as load
    from laese.truncation.api import fit_truncated as fit_truncated
    from laese.truncation.summary import summarize_truncated as summarize_truncated
else:
    __all__ = ["__version__", *_MODULES]

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'laese' has no attribute {name!r}")
        return getattr(import_module(f"laese.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
