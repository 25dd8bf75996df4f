"""Tidegate from Python: `backtest`, `verify`, `read` and `history`.

This package also holds the command line, and running it: processes, backups and the demo.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from infrastructure.errors import InputError

if TYPE_CHECKING:
    from tidegate.api.calls import backtest, history, read, verify
    from tidegate.api.results import BacktestResult, Log, Verification
else:

    def __getattr__(name: str) -> Any:
        """Polars and the engine are slow to import, and every command starts here."""
        if name not in __all__:
            raise AttributeError(f"module 'tidegate' has no attribute {name!r}")
        return getattr(import_module("tidegate.api.calls"), name)


__all__ = ["BacktestResult", "InputError", "Log", "Verification", "backtest", "history", "read", "verify"]


def __dir__() -> list[str]:
    return __all__
