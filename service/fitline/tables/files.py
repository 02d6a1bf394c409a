"""Reads an uploaded file as a table. The format is told by the content, never by the name."""

import gzip
import io
import mmap
import re
import struct
import zlib
from pathlib import Path

from fitline.contract.options import ReadOptions
from fitline.errors import InvalidError, UnsupportedMediaError
from fitline.tables import grid
from fitline.tables.content import OLE, ZIP, Content, check_size, require_room
from fitline.tables.csv.reader import read_csv
from fitline.tables.faults import damaged, refuse_column_names
from fitline.tables.table import Table

_GZIP = b"\x1f\x8b"
_DEFLATE_RATIO = 1032  # The most that it can compress.
_USUAL_RATIO = 30
STATA = rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01"
SPSS = rb"\$FL[23]@\(#\)"
_UNSUPPORTED = {
    rb"\x1f\x8b": "compressed twice. Unpack it first",
    rb"\x28\xb5\x2f\xfd|BZh\d1AY|\xfd7zXZ|7z\xbc\xaf|Rar!|x[\x01\x9c]": (
        "compressed, but not with gzip. Unpack it first"
    ),
    rb"%PDF-": "a PDF. Send the table that it was made from",
    rb"(?i)(\xef\xbb\xbf)?\s*<(\?xml|!doctype|html|table)": (
        "a web page or XML. If you downloaded it, fetch the raw file instead"
    ),
    rb'(\xef\xbb\xbf)?\s*(\{\s*"|\[\s*[\[{])': "JSON. Send it as `data` in a JSON body",
}


def read_file(source: bytes | Path, options: ReadOptions, *, max_bytes: int = 2**30) -> Table:
    """Columns are read on request, so a file on disk must stay there while the table is in use."""
    size = len(source) if isinstance(source, bytes) else source.stat().st_size
    check_size(size, max_bytes, "The file")
    content = _content(source) if size else b""
    if content[:2] == _GZIP:
        source = content = _gunzip(source, content, max_bytes)
    if not len(content):
        raise grid.no_header()
    start = content[:256]
    # Each format's libraries are loaded when it is met, so that a command starts soon.
    if start.startswith((ZIP, OLE)):
        from fitline.tables.excel.reader import read_workbook

        return read_workbook(source, options, max_bytes)
    if options.sheet is not None:
        raise InvalidError("unknown_sheet", "`sheet` is set, but the file is not a workbook.")
    # A CSV file may start with these letters too, but no control character follows them there.
    if re.match(rb"PAR[1E]", start) and re.search(rb"[\x00-\x08\x15]", start):
        from fitline.tables.arrow.reader import read_parquet

        refuse_column_names(options, "Parquet")
        return read_parquet(source, content, options, max_bytes)
    if start.startswith((b"ARROW1\0\0", b"\xff\xff\xff\xff")):
        from fitline.tables.arrow.reader import read_arrow

        refuse_column_names(options, "Arrow")
        return read_arrow(source, content, options, max_bytes)
    if re.match(STATA + b"|" + SPSS, start):
        from fitline.tables.stata_spss import StataSpssTable

        format_name = "SPSS" if re.match(SPSS, start) else "Stata"
        refuse_column_names(options, format_name)
        return StataSpssTable(source, content, format_name, options, max_bytes)
    for magic, what in _UNSUPPORTED.items():
        if re.match(magic, start):
            raise UnsupportedMediaError(
                "unsupported_file",
                f"The file is {what}. Files may be CSV, TSV, xlsx, xls, ods, Parquet, Arrow IPC, "
                "Stata or SPSS.",
            )
    return read_csv(source, content, options, max_bytes)


def _content(source: bytes | Path) -> Content:
    if isinstance(source, bytes):
        return source
    with source.open("rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


def _gunzip(source: bytes | Path, content: Content, max_bytes: int) -> bytes:
    """The size that gzip declares can be wrong, so past a usual one it is measured first."""
    (declared,) = struct.unpack("<I", content[-4:].rjust(4))
    if declared <= _DEFLATE_RATIO * len(content):
        check_size(declared, max_bytes, "The gzip file is cut short or, once unpacked,")
    usual = declared if declared <= _USUAL_RATIO * len(content) else 0
    require_room(usual)
    try:
        with gzip.open(io.BytesIO(source) if isinstance(source, bytes) else source) as stream:
            size = len(unpacked := stream.read(usual))
            while block := stream.read(2**20):
                size, unpacked = size + len(block), b""
                check_size(size, max_bytes, "Once unpacked, the file")
            if unpacked:
                return unpacked
            require_room(size)
            stream.rewind()
            return stream.read(size)
    except (OSError, EOFError, zlib.error) as fault:
        raise damaged("gzip") from fault
