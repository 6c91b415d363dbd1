"""Options and error handling that the commands share."""

import importlib.util
import logging
import re
import tempfile
from collections.abc import Hashable, Sequence
from datetime import datetime
from decimal import Decimal
from pathlib import Path
from typing import Any

import click

from par_runtime.bundle import DEFAULT_BUNDLE, MANIFEST_FILE, Bundle
from par_runtime.core import InputError, ParError, Size, is_out_of_memory
from par_runtime.engines import ENGINE_CHOICES, PRECISION_CHOICES

FILE = click.Path(dir_okay=False, path_type=Path)
DIRECTORY = click.Path(file_okay=False, path_type=Path)
EXISTING_DIRECTORY = click.Path(exists=True, file_okay=False, path_type=Path)
_RUNS_DIRECTORY = Path("runs")
_MAX_RUN_NAME_LENGTH = 60
_CLOCK_TIME_PATTERN = re.compile(r"(?:(\d+):(?=[0-5]?\d:))?(\d+):([0-5]\d(?:\.\d+)?)")

model_option = click.option("--model", type=DIRECTORY, help="A bundle directory from par-export.")
engine_option = click.option(
    "--engine",
    type=click.Choice(ENGINE_CHOICES),
    default="auto",
    help="The back end. auto takes the first of tensorrt, cuda and cpu that reproduces the "
    "bundle's reference outputs.",
)
precision_option = click.option(
    "--precision",
    type=click.Choice(PRECISION_CHOICES),
    default="auto",
    help="The backbone's precision. auto takes int8 where the bundle has it and it lost under a "
    "point at export.",
)
threads_option = click.option(
    "--threads",
    type=click.IntRange(1),
    help="The maximum number of threads for each of inference, decoding and encoding.  "
    "[default: the number of cores, up to 4]",
)


class Command(click.Command):
    """A command with `--version`.

    It reports `ParError`, `OSError` and running out of memory in one line, without a traceback.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        click.version_option(package_name="par-edge", message="%(package)s %(version)s")(self)

    def invoke(self, ctx: click.Context) -> Any:
        logging.basicConfig(format="%(message)s")
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # Click exits without a message.
        except (ParError, OSError) as error:
            raise click.ClickException(str(error)) from error
        except Exception as error:
            if not is_out_of_memory(error):
                raise
            detail = " ".join(str(error).split()) or "an allocation failed"
            raise click.ClickException(f"out of memory: {detail}") from error


def parse_size(text: str) -> Size:
    """Parse WIDTHxHEIGHT. Raises `ValueError`, which Click reports as a usage error."""
    match = re.fullmatch(r"([1-9]\d*)[xX]([1-9]\d*)", str(text))
    if not match:
        raise ValueError(f"{text!r} is not a size such as 1280x720")
    return int(match[1]), int(match[2])


def parse_time(text: str) -> float:
    """Parse seconds or [H:]MM:SS into seconds. Raises `ValueError`, as `parse_size` does."""
    if match := _CLOCK_TIME_PATTERN.fullmatch(text):
        hours, minutes, seconds = map(Decimal, match.groups("0"))  # A float sum would round.
        return float((hours * 60 + minutes) * 60 + seconds)
    try:
        return float(text)
    except ValueError:
        raise ValueError(f"{text!r} is not a time such as 90, 1:30 or 1:02:30.5") from None


def require_extra(extra: str, *modules: str) -> None:
    """Exit with the command that installs `extra`, if any of `modules` is not installed."""
    missing_modules = [name for name in modules if not importlib.util.find_spec(name)]
    if missing_modules:
        raise click.ClickException(
            f"{', '.join(missing_modules)} missing; in par-edge's source directory, "
            f"run: pip install '.[{extra}]'"
        )


def list_bundle_files(bundle_directory: Path | None) -> list[Path]:
    """Return the manifest and the files of a bundle. None means the default bundle."""
    directory = bundle_directory or DEFAULT_BUNDLE
    return [directory / name for name in (MANIFEST_FILE, *Bundle(directory).file_digests)]


def _get_file_identity(path: Path) -> Hashable:
    """Return a key that is equal for all paths, symlinks and hard links to one file."""
    if not path.exists():
        return path.resolve()
    status = path.stat()
    return status.st_dev, status.st_ino


def validate_output_paths(output_paths: Sequence[Path], input_paths: Sequence[Path]) -> None:
    """Raise `InputError` if an output is the same file as an input or as another output."""
    input_identities = {_get_file_identity(path) for path in input_paths}
    output_identities = set()
    for path in output_paths:
        identity = _get_file_identity(path)
        if identity in input_identities:
            raise InputError(f"{path}: an output may not replace an input")
        if identity in output_identities and not path.is_char_device():
            raise InputError(f"{path}: the same file is given for two outputs")
        output_identities.add(identity)


def create_run_directory(name: str) -> Path:
    """Create a unique directory runs/NAME-DATE-TIME-SUFFIX, and return its relative path."""
    _RUNS_DIRECTORY.mkdir(exist_ok=True)
    prefix = f"{name[:_MAX_RUN_NAME_LENGTH]}-{datetime.now():%Y%m%d-%H%M%S}-"
    absolute_path = Path(tempfile.mkdtemp(prefix=prefix, dir=_RUNS_DIRECTORY))
    return _RUNS_DIRECTORY / absolute_path.name


def print_status(text: str) -> None:
    """Print `text` to standard error, since standard output may carry results."""
    click.echo(text, err=True)
