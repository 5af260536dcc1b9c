"""Telling a file's format by its first bytes and its name, and explaining why it will not open."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path

from ensemble_sim.core.errors import InputError

TABLES = ("text", "Excel", "Parquet")
READ = (*TABLES, "NetCDF", ".npy", ".npz", "MATLAB", "GeoTIFF", "ESRI grid")
MAX_TABLE_BYTES = 2**31

_STARTS = {
    "NetCDF": rb"CDF[\x01\x02\x05]|\x89HDF",
    ".npy": rb"\x93NUMPY",
    "zip": rb"PK\x03\x04",
    "Parquet": rb"PAR1[\x00-\x1f]",
    "MATLAB": rb"MATLAB \d\.\d MAT",
    "GeoTIFF": rb"II[*+]\0|MM\0[*+]",
    "ESRI grid": rb"(?i)\s*ncols\s+\d+\s+nrows",
    # These are text, but no tables of readings.
    "JSON": rb'(\xef\xbb\xbf)?[\s\[]*\{\s*"|\s*\[\s*\[',
    "XML or HTML": rb"(?i)(\xef\xbb\xbf)?\s*<(\?xml|!doctype|html)",
}


def file_format(path: Path, accepted: tuple[str, ...] = READ) -> str:
    """One of `accepted`. A compressed table counts as text."""
    with path.open("rb") as file:
        start = file.read(128)
    found = next((name for name, mark in _STARTS.items() if re.match(mark, start)), "text")
    if found == "zip":
        found = "text" if path.suffix.lower() == ".zip" else ".npz"
    # Only its name tells a workbook, or the oldest MATLAB. Some loggers call a text file ".xls".
    if re.fullmatch(r"\.(xls[xmb]?|ods|mat)", path.suffix, re.I) and b"\0" in start:
        found = "MATLAB" if path.suffix.lower() == ".mat" else "Excel"
    if found not in accepted:
        raise InputError(
            f"is in the {found} format, which is not read here; use one of {', '.join(accepted)}"
        )
    return found


def check_table_size(size: float) -> None:
    """`size` is in bytes of unpacked text."""
    if size > MAX_TABLE_BYTES:
        raise InputError(
            f"is past the limit of {MAX_TABLE_BYTES >> 30} GB for a table; cut it to a shorter "
            "period, or save it as NetCDF"
        )


@contextlib.contextmanager
def opening(format_name: str, errors: type[Exception] = Exception) -> Iterator[None]:
    """Surrounds the library call that opens a file. Libraries raise errors of every class on a
    damaged file, so all are turned into one message."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except ImportError:
        raise InputError(
            f"is in the {format_name} format, whose library is not installed; run: "
            'pip install "ensemble-sim[formats]" (or, in a clone, pip install ".[formats]")'
        ) from None
    except errors as error:
        if re.search("python objects|object arrays", str(error), re.I):
            raise InputError(
                "holds Python objects, which are never loaded; save plain arrays of numbers"
            ) from None
        raise InputError(
            f"is cut short or damaged, or is not {format_name}; copy or save it again"
        ) from error
