"""Save and load results as netCDF files, which xarray and ArviZ also open.

The group "posterior" holds a sample's label-free quantities, and "mapmix" every other array. The
root's attributes give the format's version, a JSON description of the result, and a checksum.
"""

import io
import json
import os
import zlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import h5netcdf
import numpy as np
from numpy.typing import NDArray

from mapmix.atomic import write_together
from mapmix.inference.mcmc.posterior import Posterior
from mapmix.inference.mcmc.sweeps import QUANTITIES
from mapmix.release import version
from mapmix.storage.description import Describer, UnknownFamilyError, rebuild
from mapmix.storage.migrations import FORMAT_VERSION
from mapmix.storage.seal import add_seal, check_seal

MOST_BYTES = 16_000_000_000  # of arrays, once unpacked
_WORTH_COMPRESSING = 2000  # bytes


def save(result: Any, path: str | os.PathLike[str]) -> None:
    """Write a posterior, an estimate, an EM fit, a model or a fitted estimator to a netCDF file.

    An existing file is replaced only once the new one is complete.

    >>> import tempfile, mapmix as mm
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     mm.save(mm.Mixture(mm.Normal(sigma0=2)), f"{folder}/model.nc")
    ...     mm.load(f"{folder}/model.nc").component
    Normal(sigma0=2)
    """
    write_together({Path(path): as_netcdf(result)})


def as_netcdf(result: Any, attributes: Mapping[str, str] | None = None) -> bytes:
    """The file is made in memory, because HDF5 crashes the process if a write to disk fails."""
    describer = Describer()
    description = json.dumps(describer.describe(result))
    if not describer.objects or describer.objects[0] is not result:
        raise ValueError(
            f"save takes a mapmix result and then a path, not a {type(result).__name__}"
        )
    _check_size(sum(array.nbytes for array in describer.arrays.values()))
    buffer = io.BytesIO()
    with h5netcdf.File(buffer, "w") as file:
        file.attrs.update(attributes or {})
        file.attrs["mapmix_format"] = FORMAT_VERSION
        file.attrs["mapmix_version"] = version()
        file.attrs["description"] = description
        file.attrs["checksum"] = _checksum(description, describer.arrays)
        _write_arrays(file, describer)
    add_seal(buffer)
    return buffer.getvalue()


def load(path: str | os.PathLike[str], families: Iterable[type] = ()) -> Any:
    """Read what ``save`` wrote. Nothing in the file is run as code.

    ``families`` lists the component families and partition priors of your own that it uses.
    """
    with Path(path).open("rb") as source:
        try:
            check_seal(source)
            with h5netcdf.File(source, "r") as file:
                (description, arrays), saved_format = _read(file), int(file.attrs["mapmix_format"])
            classes = {cls.__name__: cls for cls in families}
            return rebuild(json.loads(description), arrays, classes, saved_format)
        except (_Refusal, UnknownFamilyError) as error:
            raise ValueError(f"cannot load {path}: {error}") from None
        except Exception as error:  # HDF5 reports damage through many kinds of exception.
            raise ValueError(
                f"cannot load {path}: it is damaged, or was not saved by mapmix ({error})"
            ) from error


def read_attributes(path: Path) -> dict[str, Any]:
    """Those of a file that ``load`` has opened, with any that were given to ``as_netcdf``."""
    with h5netcdf.File(path, "r") as file:
        return dict(file.attrs)


class _Refusal(ValueError):
    """The file is sound, but not one that this version reads."""


def _read(file: Any) -> tuple[str, dict[str, NDArray[Any]]]:
    if "mapmix_format" not in file.attrs:
        raise _Refusal("it is a netCDF file, but was not saved by mapmix")
    if file.attrs["mapmix_format"] > FORMAT_VERSION:
        raise _Refusal(
            f"it has format {file.attrs['mapmix_format']}, from a newer mapmix. This one reads "
            f"format {FORMAT_VERSION}; upgrade it"
        )
    variables = dict(file["mapmix"].variables)
    if "posterior" in file.groups:
        draws = file["posterior"].variables.values()
        variables |= {each.attrs["field"]: each for each in draws if "field" in each.attrs}
    _check_size(sum(np.prod(v.shape, dtype=float) * v.dtype.itemsize for v in variables.values()))
    arrays = {name: _read_variable(variable) for name, variable in variables.items()}
    description = str(file.attrs["description"])
    if _checksum(description, arrays) != file.attrs["checksum"]:
        raise ValueError("its checksum does not match")
    return description, arrays


def _write_arrays(file: Any, describer: Describer) -> None:
    arrays = dict(describer.arrays)
    axes: dict[str, tuple[str, ...]] = {}
    post = next((each for each in describer.objects if isinstance(each, Posterior)), None)
    if post is not None and post.n_clusters.size:
        group = file.create_group("posterior")
        for axis, length in zip(("chain", "draw"), post.n_clusters.shape, strict=True):
            _write_variable(group, axis, np.arange(length), (axis,))
        for quantity in QUANTITIES:
            name = describer.name_of(getattr(post, quantity))
            variable = _write_variable(group, quantity, arrays.pop(name), ("chain", "draw"))
            variable.attrs["field"] = name
        axes[describer.name_of(post.labels)] = ("chain", "stored_draw", "row")
        axes[describer.name_of(post.data.values)] = ("row", "column")
    group = file.create_group("mapmix")
    for name, array in arrays.items():
        unnamed = tuple(f"{name}_dim_{axis}" for axis in range(array.ndim))
        _write_variable(group, name, array, axes.get(name, unnamed))


def _write_variable(group: Any, name: str, array: NDArray[Any], axes: tuple[str, ...]) -> Any:
    for axis, length in zip(axes, array.shape, strict=True):
        if axis not in group.dimensions:
            group.dimensions[axis] = length
    packing: dict[str, Any] = {}
    if array.dtype.kind != "f" and array.nbytes > _WORTH_COMPRESSING:
        packing = {"compression": "gzip", "compression_opts": 1, "shuffle": True}
    is_boolean = array.dtype == bool
    data = array.view(np.int8) if is_boolean else array
    variable = group.create_variable(name, axes, data=data, **packing)
    if is_boolean:
        variable.attrs["dtype"] = "bool"  # netCDF has no such type; this is xarray's convention
    return variable


def _read_variable(variable: Any) -> NDArray[Any]:
    return np.asarray(variable[...], bool if variable.attrs.get("dtype") == "bool" else None)


def _checksum(description: str, arrays: dict[str, NDArray[Any]]) -> str:
    total = zlib.crc32(description.encode())
    for name, array in sorted(arrays.items()):
        total = zlib.crc32(f"{name}{array.dtype.str}{array.shape}".encode(), total)
        total = zlib.crc32(np.ascontiguousarray(array).data, total)
    return f"{total:08x}"


def _check_size(n_bytes: float) -> None:
    if n_bytes > MOST_BYTES:
        raise _Refusal(f"its arrays take {n_bytes / 1e9:.1f} GB; the limit is {MOST_BYTES / 1e9:g}")
