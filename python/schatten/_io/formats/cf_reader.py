"""Selects one variable of a NetCDF or Zarr hierarchy and decodes it with its coordinates."""

import dataclasses
import posixpath
import warnings
from collections.abc import Hashable, Iterator, Mapping
from typing import Any

from ..._runtime.optional_imports import require_extra
from ..source import (
    Source,
    choose_variable,
    combine_complex_parts,
    is_complex_record,
    require_array_memory,
)
from .cf_values import Variable, decode_values

with require_extra("files"):
    import xarray as xr

# A DataArray has one set of attributes, so those of the file and of the group get a prefix.
GLOBAL_PREFIX, GROUP_PREFIX = "NC_GLOBAL#", "NC_GROUP#"
# Key in a coordinate's encoding. Cell bounds have an extra dim, so they cannot be coordinates.
CELL_BOUNDS = "cell_bounds"
# Key in the array's encoding. It hides the packing from xarray's own writers, which would apply it
# to new values without a range check, and beside a valid range that is in unpacked units.
PACKED_ENCODING = "packed_encoding"
BOUNDS_ATTRIBUTES = ("bounds", "climatology")
COORDINATE_ATTRIBUTES = ("coordinates", "grid_mapping", "cell_measures", "formula_terms")
REFERENCE_ATTRIBUTES = (*COORDINATE_ATTRIBUTES, *BOUNDS_ATTRIBUTES, "ancillary_variables")


@dataclasses.dataclass(frozen=True)
class CellBounds:
    """The bounds variable of a coordinate, and the coordinate values that it corresponds to."""

    attribute: str
    name: str
    bounds: Variable
    coordinate: Variable


def parse_references(attrs: Mapping[Hashable, Any], attribute: str) -> list[str]:
    """Return the variable names in `attribute`, without keys such as "area:" in "area: cell"."""
    words = str(attrs.get(attribute, "")).split()
    if attribute == "grid_mapping":  # in "crs: x y", the key is a variable too
        return [word.removesuffix(":") for word in words]
    return [word for word in words if not word.endswith(":")]


class Hierarchy:
    """The undecoded variables of all groups, by absolute path.

    `has_default_fill` is whether NetCDF's default fill values mark missing entries.
    """

    def __init__(self, groups: Mapping[str, xr.Dataset], has_default_fill: bool = False) -> None:
        self._groups, self._has_default_fill = groups, has_default_fill
        self._variables = {
            posixpath.join(group, str(name)): variable
            for group, dataset in groups.items()
            for name, variable in dataset.variables.items()
        }

    def read_variable(self, variable: str | None) -> Source:
        """Return the variable with the given path or, by default, the only data variable."""
        name = self._choose_variable(variable and variable.lstrip("/"))
        path = f"/{name}"
        group, base_name = posixpath.split(path)
        data = self._decode_variable(path)
        coords = {
            posixpath.basename(coordinate): self._decode_coordinate(coordinate)
            for coordinate in self._find_coordinates(path)
        }
        data.attrs.pop("coordinates", None)
        data.attrs |= self._get_group_attributes("/", GLOBAL_PREFIX)
        if group != "/":
            data.attrs |= self._get_group_attributes(group, GROUP_PREFIX)
        array = xr.DataArray(data, coords, name=base_name)
        unlimited_dims = self._groups[group].encoding.get("unlimited_dims", ())
        array.encoding = {"group": group, "unlimited_dims": set(unlimited_dims)}
        is_packed = data.encoding.keys() & {"scale_factor", "add_offset", "_Unsigned"}
        array.encoding |= {PACKED_ENCODING: data.encoding} if is_packed else data.encoding
        return Source(array, name)

    def _choose_variable(self, variable: str | None) -> str:
        shapes = {
            path[1:]: item.shape
            for path, item in self._variables.items()
            if item.dtype.kind in "biufc" or is_complex_record(item.dtype)
        }
        auxiliary = {
            target[1:]
            for path in self._variables
            for target in self._find_references(path, REFERENCE_ATTRIBUTES)
        }
        for group in self._groups:
            auxiliary |= {path[1:] for path in self._find_group_coordinates(group)}
        return choose_variable(shapes, variable, auxiliary)

    def _get_group_attributes(self, group: str, prefix: str) -> dict[str, Any]:
        attrs = self._groups[group].attrs
        return {f"{prefix}{name}": attrs[name] for name in attrs if name != "coordinates"}

    def _resolve_path(self, name: str, group: str) -> str | None:
        """Return the path of the variable `name` in `group` or in its nearest ancestor."""
        path = posixpath.normpath(posixpath.join(group, name))
        if path in self._variables:
            return path
        return None if group == "/" else self._resolve_path(name, posixpath.dirname(group))

    def _find_references(self, path: str, attributes: tuple[str, ...]) -> Iterator[str]:
        for attribute in attributes:
            for name in parse_references(self._variables[path].attrs, attribute):
                if target := self._resolve_path(name, posixpath.dirname(path)):
                    yield target

    def _find_group_coordinates(self, group: str) -> list[str]:
        dataset = self._groups[group]
        names = [*map(str, dataset.coords), *parse_references(dataset.attrs, "coordinates")]
        return [path for name in names if (path := self._resolve_path(name, group))]

    def _find_coordinates(self, path: str) -> list[str]:
        """Return the paths of the coordinates whose dims are among those of the variable."""
        group, sizes = posixpath.dirname(path), self._variables[path].sizes
        paths = [found for dim in sizes if (found := self._resolve_path(str(dim), group))]
        paths += self._find_group_coordinates(group)
        for owner in [path, *paths]:
            paths += self._find_references(owner, COORDINATE_ATTRIBUTES)
        return [
            candidate
            for candidate in dict.fromkeys(paths)
            if candidate != path and self._get_sizes(candidate).items() <= sizes.items()
        ]

    def _get_sizes(self, path: str) -> dict[Hashable, int]:
        variable = self._variables[path]
        # The last dim of a character array is the length of its strings.
        dims = variable.dims[:-1] if variable.dtype == "S1" else variable.dims
        return {dim: variable.sizes[dim] for dim in dims}

    def _decode_variable(self, path: str) -> Variable:
        variable = self._variables[path]
        require_array_memory(variable.shape, variable.dtype.itemsize)
        if is_complex_record(variable.dtype):
            variable = xr.Variable(
                variable.dims, combine_complex_parts(variable.values), variable.attrs
            )
        if variable.dtype.kind in "biufc":
            return decode_values(variable, self._has_default_fill)
        return xr.conventions.decode_cf_variable(path, variable, decode_times=False).load()

    def _decode_coordinate(self, path: str) -> Variable:
        numbers = self._decode_variable(path)
        coordinate = _decode_times(numbers)
        time_attrs = {key: numbers.attrs[key] for key in numbers.attrs.keys() - coordinate.attrs}
        for attribute in BOUNDS_ATTRIBUTES:
            for bounds_path in self._find_references(path, (attribute,)):
                bounds = self._decode_variable(bounds_path)
                bounds.attrs = time_attrs | bounds.attrs
                coordinate.attrs.pop(attribute, None)
                coordinate.encoding[CELL_BOUNDS] = CellBounds(
                    attribute,
                    posixpath.basename(bounds_path),
                    _decode_times(bounds) if time_attrs else bounds,
                    xr.Variable(coordinate.dims, coordinate.values),
                )
        return coordinate


def _decode_times(variable: Variable) -> Variable:
    """Return dates, or `variable` itself if cftime rejects its units, such as "months since"."""
    try:
        # xarray warns when it returns cftime dates for years that datetime64 cannot hold.
        with warnings.catch_warnings(action="ignore", category=xr.SerializationWarning):
            return xr.coders.CFDatetimeCoder().decode(variable).load()
    except ValueError, OverflowError:
        return variable
