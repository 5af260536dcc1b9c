"""Telling a file's format by its first bytes and its name, and explaining why it will not open."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path

from ensemble_sim.core.errors import InputError

TABLES = ("text", "Excel", "Parquet")
READ = (*TABLES, "NetCDF", ".npy", ".npz", "MATLAB", "GeoTIFF", "ESRI grid")

_STARTS = {
    "NetCDF": rb"CDF[\x01\x02\x05]|\x89HDF",
    ".npy": rb"\x93NUMPY",
    "zip": rb"PK\x03\x04",
    "Parquet": rb"PAR1[\x00-\x1f]",
    "MATLAB": rb"MATLAB 5\.0",
    "GeoTIFF": rb"II[*+]\0|MM\0[*+]",
    "ESRI grid": rb"(?i)\s*ncols\s+\d+\s+nrows",
    # The rest are not read, but a message can say what they are.
    "MATLAB 7.3 (save with -v7)": rb"MATLAB 7\.3",
    "JSON": rb'(\xef\xbb\xbf)?[\s\[]*\{\s*"|\s*\[\s*\[',
    "XML or HTML": rb"(?i)(\xef\xbb\xbf)?\s*<(\?xml|!doctype|html)",
    "GRIB": rb"GRIB",
    "HDF4": rb"\x0e\x03\x13\x01",
    "SQLite": rb"SQLite format",
    "Feather": rb"ARROW1",
    "shapefile": rb"\0\0\x27\x0a",
    "pickle": rb"\x80[\x02-\x05]",
    "PDF": rb"%PDF",
    "PNG": rb"\x89PNG",
    "JPEG": rb"\xff\xd8\xff",
    "7-Zip": rb"7z\xbc\xaf",
    "Zstandard": rb"\x28\xb5\x2f\xfd",
}
# These formats are packed in a general container, so only the name tells what they are.
_ENDINGS = {"Excel": r"xls[xmb]?|ods", "R data": r"rds|rda|rdata", "tar": r"tar(\.\w+)?|tgz"}
_EXPECTED = {".nc": "NetCDF", ".nc4": "NetCDF", ".npy": "NumPy", ".npz": "NumPy"}


def file_format(path: Path) -> str:
    """One of `READ`. A compressed table counts as text."""
    with path.open("rb") as file:
        start = file.read(128)
    found = next((name for name, mark in _STARTS.items() if re.match(mark, start)), "text")
    if found == "zip":
        found = "text" if path.suffix.lower() == ".zip" else ".npz"
    if found not in READ[1:] and (expected := _EXPECTED.get(path.suffix.lower())):
        raise InputError(f"is not a {expected} file, despite its name; was it downloaded whole?")
    for name, ending in _ENDINGS.items():
        # Some loggers call a text file ".xls". A true workbook has zero bytes near its start.
        if re.search(rf"\.({ending})$", path.name, re.I) and b"\0" in start:
            found = name
    if found not in READ:
        raise InputError(
            f"is in the {found} format, which is not read; convert it to one of {', '.join(READ)}"
        )
    return found


@contextlib.contextmanager
def opening(format_name: str) -> Iterator[None]:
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
    except Exception as error:
        if re.search("python objects|object arrays", str(error), re.I):
            raise InputError(
                "holds Python objects, which are never loaded; save plain arrays of numbers"
            ) from None
        raise InputError(
            f"is cut short or damaged, or is not {format_name}; copy or save it again"
        ) from error
