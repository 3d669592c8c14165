"""Digests of the code that makes a job's forecasts. When one changes, what was learned is learned again."""

import contextlib
import functools
import hashlib
import io
import types
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import cloudpickle

from aggregator.core.trees import named_arrays
from aggregator.kinds import listed
from aggregator.losses import CustomLoss
from aggregator.settings import PoolSettings, Settings

PACKAGES = "aggregator", "experts", "streams"


def digest(*parts: Any) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]


def default_pool(settings: Settings) -> dict[str, Any]:
    if not (isinstance(settings, PoolSettings) and settings.has_default_pool):
        return {}
    from experts.catalog import DEFAULT_POOL

    return DEFAULT_POOL


def ours(settings: Settings) -> str:
    """A digest of this release's source, its default pool, and the rules with their settings and state types."""
    states = [[(name, array.dtype) for name, array in named_arrays(rule.start(1, 1), "")] for rule in settings.rules]
    rules = [(rule, rule.version, rule.notes) for rule in settings.rules]
    return digest(_sources(), default_pool(settings), rules, states)


def users(settings: Settings) -> str | None:
    """A digest of the user's own experts, rules and loss, or None if there are none."""
    experts = settings.experts if isinstance(settings, PoolSettings) else None
    own: list[Any] = [rule.start(1, 1) for rule in settings.rules if not _is_ours(type(rule))]
    if isinstance(settings.loss, CustomLoss):
        own.append(settings.loss)
    if isinstance(experts, Mapping):
        own.append(dict(experts))
    else:
        own += [Path(spec.rpartition(":")[0]).read_bytes() for spec in listed(experts) if ".py:" in spec]
    if not own:
        return None
    described = io.BytesIO()
    with contextlib.suppress(Exception):  # what cannot be pickled has no checkpoint either
        _Describer(described).dump(own)
    return hashlib.sha256(described.getvalue()).hexdigest()[:24]


class _Describer(cloudpickle.Pickler):  # type: ignore[misc]
    """Writes the same bytes for the same code and data in any process, and other bytes for other code."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.file = file

    def persistent_id(self, thing: Any) -> str | None:
        if isinstance(thing, types.FunctionType):  # pickle would write only the name of one that can be imported
            self.file.write(_describe(thing).encode())
        return _describe(thing) if isinstance(thing, type | types.CodeType | set | frozenset) else None


def _describe(thing: Any) -> str:
    """Text that depends on a class's or a function's code and constants, and not on addresses or the order of sets."""
    if isinstance(thing, type):
        members = (member for base in thing.__mro__ for member in vars(base).values())
        plain = types.FunctionType | int | float | str
        return digest(thing.__qualname__, [_describe(member) for member in members if isinstance(member, plain)])
    if isinstance(thing, types.FunctionType):
        named = (thing.__globals__.get(name) for name in thing.__code__.co_names)
        return digest(_describe(thing.__code__), [value for value in named if isinstance(value, int | float | str)])
    if isinstance(thing, types.CodeType):
        return digest(thing.co_code, thing.co_names, list(map(_describe, thing.co_consts)))
    return repr(sorted(map(repr, thing)) if isinstance(thing, set | frozenset) else thing)


def _is_ours(kind: type) -> bool:
    return kind.__module__.partition(".")[0] in PACKAGES


@functools.cache
def _sources() -> str:
    root = Path(__file__).parents[2]
    paths = sorted(path for name in PACKAGES for kind in ("py", "npz") for path in (root / name).rglob(f"*.{kind}"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()
