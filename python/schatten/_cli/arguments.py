"""The command's options. Each has the name of the library argument that it sets."""

import argparse
import csv
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .. import losses
from .._version import __version__

# Prefixes of the options that are passed to the reader, and to the verb's function.
READ_PREFIX, CALL_PREFIX = "read.", "call."

_EXAMPLES = """examples:
  schatten complete traffic.mat -o completed.mat --missing 0
  schatten complete weather.csv -o completed.csv --keys station,time --values temp,pressure
  schatten cp spectra.mat -o model.npz --rank 3 --plot factors.png

formats: .npy .npz .mat .h5 .nc .zarr .nii .mgz .gii .png .jpg .tif .tns .csv .xlsx .parquet"""


def _parse_names(text: str) -> list[str]:
    """Split `text` at commas. A name that contains a comma must be in double quotes."""
    return [name.strip() for name in next(csv.reader([text], skipinitialspace=True))]


def _parse_mode(text: str) -> int | str:
    return int(text) if text.removeprefix("-").isdecimal() else text


def _parse_modes(text: str) -> list[int | str]:
    return [_parse_mode(name) for name in _parse_names(text)]


def _parse_integer(text: str) -> int:
    try:
        return int(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not an integer") from None


def _parse_integers(text: str) -> list[int]:
    return [_parse_integer(name) for name in _parse_names(text)]


def _parse_rank(text: str) -> int | str:
    return text if text == "auto" else _parse_integer(text)


@dataclass(frozen=True)
class _OptionGroup:
    """A section of a verb's help, whose options share a destination prefix."""

    group: Any
    prefix: str

    def add_option(self, name: str, help: str, dest: str = "", **settings: Any) -> None:
        if not settings.keys() & {"choices", "action"}:
            settings.setdefault("metavar", name.split("_")[-1].upper())
        flag = f"--{name.replace('_', '-')}"
        self.group.add_argument(
            flag, dest=self.prefix + (dest or name), default=None, help=help, **settings
        )


def get_arguments(options: argparse.Namespace, prefix: str) -> dict[str, Any]:
    """Return the keyword arguments with `prefix` that the command line specifies."""
    arguments = {
        name.removeprefix(prefix): value
        for name, value in vars(options).items()
        if name.startswith(prefix) and value is not None
    }
    if bounds := {name: arguments.pop(name) for name in ("lower", "upper") if name in arguments}:
        arguments["bounds"] = bounds.get("lower"), bounds.get("upper")
    return arguments


def _add_input_options(verb: argparse.ArgumentParser) -> None:
    verb.add_argument("input", type=Path, metavar="IN", help="the file to read")
    verb.add_argument("--json", action="store_true", help="print the summary as JSON")
    group = _OptionGroup(verb.add_argument_group("input"), READ_PREFIX)
    group.add_option(
        "missing",
        "a value that marks a missing entry; may be repeated",
        action="append",
        metavar="VALUE",
    )
    group.add_option("variable", "the array or sheet to read from a file that holds several")
    group.add_option(
        "absent", "the meaning of a .tns file's unlisted entries", choices=("zero", "missing")
    )
    group = _OptionGroup(
        verb.add_argument_group("long tables (.csv, .xlsx, .parquet)"), READ_PREFIX
    )
    list_settings: dict[str, Any] = {"type": _parse_names, "action": "extend", "metavar": "A,B"}
    group.add_option("keys", "the columns that identify a row", **list_settings)
    group.add_option("values", "the columns to process; the others are copied", **list_settings)
    group.add_option("aggregate", "how to combine rows with equal keys, such as mean")
    group.add_option("decimal", "the decimal mark, . or , if ambiguous", metavar="MARK")
    group.add_option("date_format", "such as %%d/%%m/%%Y if ambiguous, or text")
    group.add_option("encoding", "the text encoding; UTF-8 by default")


def _add_output_options(verb: argparse.ArgumentParser, name: str) -> None:
    group = verb.add_argument_group("output")
    file_settings: dict[str, Any] = {"type": Path, "metavar": "FILE"}
    group.add_argument("-o", "--output", required=True, help="the file to write", **file_settings)
    group.add_argument(
        "--result", help="also save the result object, to a .npz file", **file_settings
    )
    group.add_argument(
        "--plot", help="also plot the result, to a .png, .svg or .pdf file", **file_settings
    )
    if name in ("denoise", "robust-pca"):
        noise_help = "also write the standard deviation of the noise at each entry"
        group.add_argument("--noise-map", help=noise_help, **file_settings)
    if name == "robust-pca":
        group.add_argument("--outliers", help="also write the outliers", **file_settings)
    group.add_argument("--overwrite", action="store_true", help="replace existing files")


def _add_verb(verbs: Any, name: str, description: str) -> _OptionGroup:
    """Add a verb, and return the group for the options of its function."""
    verb = verbs.add_parser(name, help=description, description=description)
    _add_input_options(verb)
    _add_output_options(verb, name)
    group = _OptionGroup(verb.add_argument_group("method"), CALL_PREFIX)
    progress_help = "show a progress bar; by default only on a terminal"
    group.add_option("progress", progress_help, action=argparse.BooleanOptionalAction)
    group.add_option("n_threads", "the thread count; by default one per available core", type=int)
    return group


def _add_convex_options(group: _OptionGroup, *, is_solve: bool) -> None:
    norms = ("overlapped", "latent", "tubal") if is_solve else ("overlapped", "latent")
    group.add_option("norm", "the structured Schatten norm", choices=norms, required=is_solve)
    group.add_option("lam", "the weight of the norm", type=float, required=is_solve)
    group.add_option("lower", "a lower bound on the entries of the result", type=float)
    group.add_option("upper", "an upper bound on the entries of the result", type=float)


def _add_recovery_options(group: _OptionGroup) -> None:
    _add_convex_options(group, is_solve=False)
    domain_help = "a file with 0 at the entries to ignore and leave unchanged, such as land"
    group.add_option("domain", domain_help, type=Path, metavar="FILE")
    group.add_option("sigma", "the noise's standard deviation", type=float)
    group.add_option("modes", "the modes of low rank, by number or name", type=_parse_modes)
    group.add_option(
        "ordered", "the modes along which the data are smooth", type=_parse_modes, metavar="MODES"
    )
    group.add_option(
        "noise_mode", "the mode whose slices differ in noise or units", type=_parse_mode
    )
    group.add_option("seed", "the random seed", type=int)
    group.add_option(
        "no_refine", "stop at the convex solution", dest="refine", action="store_false"
    )


def _add_solve_options(group: _OptionGroup) -> None:
    modes: dict[str, Any] = {"type": _parse_integers, "metavar": "MODES"}
    group.add_option("transform", "of the tubal norm; dct by default", choices=("dct", "fft"))
    group.add_option("modes", "the two modes of the tubal norm's matrices; 0,1 by default", **modes)
    group.add_option("differences", "the modes of the tubal norm's differences", **modes)
    operator_help = "a file with a matrix that maps the flattened result to the data"
    group.add_option("operator", operator_help, type=Path, metavar="FILE")
    group.add_option("shape", "the shape of the result, with --operator", type=_parse_integers)


def _add_stopping_options(group: _OptionGroup) -> None:
    group.add_option("tol", "the stopping tolerance", type=float)
    group.add_option("max_iter", "the maximum number of iterations", type=int)


def build_parser() -> argparse.ArgumentParser:
    command = argparse.ArgumentParser(
        prog="schatten",
        description="Low-rank structure in noisy, incomplete or corrupted tensors.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    command.add_argument("--version", action="version", version=f"schatten {__version__}")
    verbs = command.add_subparsers(dest="verb", required=True, metavar="VERB")
    _add_input_options(verbs.add_parser("info", help="describe a file"))
    _add_recovery_options(group := _add_verb(verbs, "denoise", "remove noise"))
    noise_names = ("auto", "gaussian", "poisson", "rician")
    group.add_option("noise", "the distribution of the noise", choices=noise_names)
    _add_recovery_options(
        _add_verb(verbs, "complete", "impute missing entries; keep observed ones")
    )
    group = _add_verb(verbs, "robust-pca", "separate a low-rank part from outliers")
    _add_recovery_options(group)
    group.add_option("threshold", "in noise standard deviations; 4 by default", type=float)

    group = _add_verb(verbs, "solve", "solve one convex problem, with a certificate")
    _add_convex_options(group, is_solve=True)
    _add_solve_options(group)
    group.add_option("loss", "squared by default", choices=list(losses.BY_NAME))
    _add_stopping_options(group)

    group = _add_verb(verbs, "cp", "fit a sum of rank-one tensors")
    group.add_option("rank", "the number of components, or auto", type=_parse_rank, required=True)
    group.add_option(
        "nonnegative", "the modes with nonnegative factors", type=_parse_modes, metavar="MODES"
    )
    group.add_option(
        "ridge",
        "the weight of a penalty on the factors; learned if entries are missing",
        type=float,
    )
    group.add_option("loss", "squared by default", choices=["squared", "poisson", "logistic"])
    group.add_option("n_starts", "the number of initializations; the best fit is kept", type=int)
    group.add_option("seed", "the random seed", type=int)
    _add_stopping_options(group)

    group = _add_verb(verbs, "tucker", "fit a core and a basis for each mode")
    group.add_option(
        "ranks", "one for each mode; by default estimated from the data", type=_parse_integers
    )
    group.add_option("max_error", "instead of ranks: the maximum relative error", type=float)
    return command
