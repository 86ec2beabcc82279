"""The command under mpiexec: all processes read, solve and write one distributed tensor."""

import argparse
from typing import Any

from .. import distributed
from .._factor.cp_model import CPModel
from .._factor.tucker_model import TuckerModel
from .._io.registry import save
from ..distributed._io import read_source, validate_format
from ..distributed._process_group import get_process_group
from . import output, report

_DISTRIBUTED_VERBS = ("denoise", "solve", "tucker", "cp")
_READ_OPTIONS = ("variable", "missing")


def is_root_process(process_count: int) -> bool:
    """Return whether this is process 0 of the `process_count` that mpiexec started."""
    group = get_process_group(None)
    if group.size != process_count:
        raise ValueError(
            f"mpiexec started {process_count} processes and mpi4py sees {group.size}; "
            "use the mpiexec of the MPI library that mpi4py loads"
        )
    return group.rank == 0


def run_verb(
    options: argparse.Namespace, read_arguments: dict[str, Any], call_arguments: dict[str, Any]
) -> report.Summary:
    group = get_process_group(None)
    with group.propagate_errors():
        group.check_equal_across_processes(options.verb, "the verb")
        _validate_options(options, read_arguments)
        source = read_source(options.input, **read_arguments)
        result = getattr(distributed, options.verb)(source.data, **call_arguments)
        is_model = isinstance(result, CPModel | TuckerModel)
        if not output.is_model_output(options):
            tensor = distributed.tensor_of(result, source.data) if is_model else result.tensor
            name = source.variable if validate_format(options.output) == "hdf5" else None
            distributed.save(options.output, tensor, overwrite=options.overwrite, variable=name)
        elif group.rank == 0:
            save(options.output, result, overwrite=options.overwrite)
        if options.result and group.rank == 0:
            save(options.result, result, overwrite=options.overwrite)
        summary = {
            "file": str(options.input),
            "shape": list(source.data.shape),
            "processes": group.size,
        }
        return summary | report.summarize_result(result) | {"wrote": output.list_paths(options)}


def _validate_options(options: argparse.Namespace, read_arguments: dict[str, Any]) -> None:
    if options.verb not in _DISTRIBUTED_VERBS:
        raise ValueError(
            f"{options.verb} runs on one process; under mpiexec use {', '.join(_DISTRIBUTED_VERBS)}"
        )
    for name in read_arguments.keys() - _READ_OPTIONS:
        raise ValueError(f"--{name.replace('_', '-')} does not apply to .npy or HDF5 files")
    has_noise_map = getattr(options, "noise_map", None)
    if options.plot or has_noise_map or (options.result and options.verb not in output.MODEL_VERBS):
        option = "--plot" if options.plot else "--noise-map" if has_noise_map else "--result"
        raise ValueError(
            f"{option} requires the global tensor on one process; under mpiexec it is distributed"
        )
    output.validate_paths(options)
    if not output.is_model_output(options):
        validate_format(options.output)
