"""The `schatten` command: read a file, call one library function, write and report the result."""

import argparse
import os
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from .. import _api
from .._convex.sparse_solution import SparseSolution
from .._io.registry import accepts_option, get_format, read
from .._io.source import Source, is_result
from .._recovery import SparseEstimate
from .._tensor.sparse_tensor import SparseTensor, as_dense, is_small
from . import output, report, sparse_input
from .arguments import CALL_PREFIX, READ_PREFIX, build_parser, get_arguments
from .solve_options import convert_solve_arguments

_INTERRUPT_STATUS = 130  # the shell's exit status for SIGINT
_PROCESS_COUNT_VARIABLES = ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE")  # set by MPICH and Open MPI


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command and return its exit status."""
    options = build_parser().parse_args(arguments)
    process_count = max(int(os.environ.get(name, 1)) for name in _PROCESS_COUNT_VARIABLES)
    is_root = True  # under mpiexec, only the root process prints

    def print_diagnostic(severity: str, message: object) -> None:
        if isinstance(message, OSError) and message.filename:
            message = f"{message.filename}: {message.strerror}"
        if is_root:
            print(f"schatten: {severity}: {report.format_line(message)}", file=sys.stderr)

    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_: print_diagnostic("warning", message)
        try:
            run_verb = _run_verb
            if process_count > 1:
                from . import mpi

                run_verb, is_root = mpi.run_verb, mpi.is_root_process(process_count)
            read_arguments = get_arguments(options, READ_PREFIX)
            call_arguments = get_arguments(options, CALL_PREFIX)
            if "domain" in call_arguments:
                call_arguments["domain"] = read(call_arguments["domain"]).data
            if options.verb == "solve":
                call_arguments = convert_solve_arguments(options, call_arguments)
            summary = run_verb(options, read_arguments, call_arguments)
        except (OSError, ValueError, TypeError, MemoryError, ImportError) as error:
            print_diagnostic("error", error)
            return 1
        except KeyboardInterrupt:
            return _INTERRUPT_STATUS
    if is_root:
        print(report.format_json(summary) if options.json else report.format_text(summary))
    return 0


def _run_verb(
    options: argparse.Namespace, read_arguments: dict[str, Any], call_arguments: dict[str, Any]
) -> report.Summary:
    if options.verb == "info":
        return report.summarize_file(options.input, read_arguments)
    if options.verb == "complete" and accepts_option(get_format(options.input).read, "absent"):
        read_arguments.setdefault("absent", "missing")

    output.validate_paths(options)
    max_dense_size = sparse_input.get_max_dense_size(options)
    source = read(options.input, max_dense_size=max_dense_size, **read_arguments)
    data = _extract_tensor(source, options.verb)
    output.validate_dtype(options, data)
    if sparse_input.is_too_large(data):
        sparse_input.validate_outputs(options, source, output.is_model_output(options))
    function = getattr(_api, options.verb.replace("-", "_"))
    result = function(data, **sparse_input.resolve_mode_names(call_arguments, source))
    if "operator" in call_arguments:  # the result has neither the rows nor the metadata of the data
        source = Source(result.tensor)
    output.write_outputs(options, source, data, result)
    summary = report.summarize_data(options.input, data) | report.summarize_result(result)
    return summary | {"wrote": output.list_paths(options)}


def _extract_tensor(source: Source, verb: str) -> Any:
    """Return the argument of `verb`: the data of the file, or the tensor of a saved result."""
    data = source.data
    if isinstance(data, SparseTensor):
        return data if verb in sparse_input.SPARSE_VERBS else as_dense(data, verb)
    if isinstance(data, SparseEstimate | SparseSolution) and not is_small(data.shape, 0):
        raise ValueError(
            f"the file holds a factored result of shape {data.shape}, too large to expand"
        )
    if isinstance(data, tuple):
        raise ValueError("the file holds a Tensor Toolbox model; save full(model) instead")
    return getattr(data, "tensor", data) if is_result(data) else data
