"""A result as JSON beside named arrays, and back again.

Results and models are frozen dataclasses of plain data, so one walk over fields serves them all.
A description can name only mapmix's own classes and those that the user hands in: it runs no code.
"""

import dataclasses
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mapmix.inference.results import HoldsResult, result_of
from mapmix.models.component import Component
from mapmix.models.priors.partition_priors import PartitionPrior
from mapmix.storage.migrations import migrate
from mapmix.storage.registry import PACKAGE, class_named, is_registered

_SEQUENCES = {"tuple": tuple, "list": list}


class UnknownFamilyError(ValueError):
    """The file's model uses a class of the user's own."""


class Describer:
    """Numeric arrays are set aside in ``arrays``, named after the fields that lead to them."""

    def __init__(self) -> None:
        self.arrays: dict[str, NDArray[Any]] = {}
        self.objects: list[Any] = []
        self._names: dict[int, str] = {}

    def describe(self, value: Any, path: tuple[str, ...] = ()) -> Any:
        if isinstance(value, np.generic):
            value = value.item()
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, np.random.Generator | np.random.RandomState | np.random.SeedSequence):
            return None  # An estimator's generator has moved on, and could not repeat the fit.
        if isinstance(value, range):
            return {"range": [value.start, value.stop, value.step]}
        if type(value) in _SEQUENCES.values():
            return {type(value).__name__: self._each(enumerate(value), path)}
        if isinstance(value, dict):
            keys = [self.describe(key, (*path, "key")) for key in value]
            return {"keys": keys, "values": self._each(enumerate(value.values()), path)}
        if isinstance(value, pd.DataFrame | pd.Series):
            return {type(value).__name__: self.describe(_pandas_parts(value), path)}
        if hasattr(value, "__array__"):
            return self._array(np.asarray(value), path)
        fields = _fields(value, path)
        self.objects.append(value)
        return {
            "class": type(value).__name__,
            "module": PACKAGE if is_registered(type(value)) else type(value).__module__,
            "fields": dict(zip(fields, self._each(fields.items(), path), strict=True)),
        }

    def name_of(self, array: NDArray[Any]) -> str:
        return self._names[id(array)]

    def _each(self, items: Iterable[tuple[Any, Any]], path: tuple[str, ...]) -> list[Any]:
        return [self.describe(item, (*path, str(key))) for key, item in items]

    def _array(self, array: NDArray[Any], path: tuple[str, ...]) -> Any:
        if array.dtype.kind not in "biuf" or array.size == 0 or array.ndim == 0:
            cells = self._each(enumerate(array.flat), path)
            return {"cells": cells, "dtype": array.dtype.str, "shape": array.shape}
        name = self._names.setdefault(id(array), ".".join(path))
        self.arrays[name] = array
        return {"array": name}


def _pandas_parts(value: Any) -> tuple[Any, ...]:
    """A frame's columns, or a Series' cells, index and names."""
    if isinstance(value, pd.DataFrame):
        return tuple(column for _, column in value.items())
    return np.asarray(value), np.asarray(value.index), value.index.name, value.name


def _fields(value: Any, path: tuple[str, ...]) -> dict[str, Any]:
    cls = type(value)
    is_own = is_registered(cls)
    if is_own and isinstance(value, HoldsResult):
        result_of(value)  # refuses one that has not been fitted
        return {name: item for name, item in vars(value).items() if not name.startswith("_")}
    if is_own and isinstance(value, tuple):
        return dict(zip(cls._fields, value, strict=True))
    if (is_own or isinstance(value, Component | PartitionPrior)) and _is_frozen(cls):
        return {f.name: getattr(value, f.name) for f in dataclasses.fields(value) if f.init}
    raise ValueError(
        f"{'.'.join(path) or 'this'} is a {cls.__name__}, which cannot be saved: only mapmix's "
        "results and models can, with fields that are numbers, text and arrays"
    )


def rebuild(
    node: Any, arrays: dict[str, NDArray[Any]], families: dict[str, type], saved_format: int
) -> Any:
    def each(nodes: Iterable[Any]) -> list[Any]:
        return [rebuild(child, arrays, families, saved_format) for child in nodes]

    match node:
        case {"array": name}:
            return arrays[name]
        case {"cells": cells, "dtype": dtype, "shape": shape}:
            return np.array(each(cells), dtype).reshape(shape)
        case {"range": ends}:
            return range(*ends)
        case {"tuple": items}:
            return tuple(each(items))
        case {"list": items}:
            return each(items)
        case {"keys": keys, "values": values}:
            return dict(zip(each(keys), each(values), strict=True))
        case {"Series": {"tuple": parts}}:
            cells, index, index_name, name = each(parts)
            return pd.Series(cells, pd.Index(index, name=index_name), name=name)
        case {"DataFrame": {"tuple": columns}}:
            return pd.concat(each(columns), axis=1)
        case {"class": name, "module": module, "fields": fields}:
            values = dict(zip(fields, each(fields.values()), strict=True))
            if module.partition(".")[0] == PACKAGE:
                migrate(name, values, saved_format)
            return _construct(_find_class(name, module, families), values)
    return node


def _find_class(name: str, module: str, families: dict[str, type]) -> type:
    if module.partition(".")[0] == PACKAGE:
        return class_named(name)
    if name not in families:
        raise UnknownFamilyError(
            f"the saved model uses {name!r}, which is not part of mapmix; "
            f"pass the class in, as mm.load(path, families=[{name}])"
        )
    return families[name]


def _construct(cls: type, values: dict[str, Any]) -> Any:
    if not issubclass(cls, HoldsResult):
        return cls(**values)
    estimator = cls()
    vars(estimator).update(values)
    return estimator


def _is_frozen(cls: type) -> bool:
    return bool(getattr(getattr(cls, "__dataclass_params__", None), "frozen", False))
