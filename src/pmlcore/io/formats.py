"""Which format a file is in. Its first bytes tell more than its suffix: many a .xls is text."""

import re

from pmlcore.errors import DataError
from pmlcore.io.contents import Content

_TOP = rb"(\xef\xbb\xbf)?\s*"
_READ = {
    "workbook": rb"PK\x03\x04|\xd0\xcf\x11\xe0",
    "parquet": rb"PAR1\x15",
    "feather": rb"ARROW1\0",
    "dta": rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01\0",
    "sav": rb"\$FL[23]",
    "por": rb".*SPSS PORT FILE",
    "sas7bdat": rb"\0{12}\xc2\xea\x81\x60",
    "xport": rb"HEADER RECORD\*{7}LIB",
    "json": _TOP + rb'(\[\s*)*\{\s*"[^"]*"\s*:|' + _TOP + rb"\[\s*(\[|\]\s*$)",
}
# A damaged file is reported as what its name promises.
_SUFFIXES = {".parquet": "parquet", ".pq": "parquet", ".feather": "feather", ".dta": "dta"}
_SUFFIXES |= {".sav": "sav", ".sas7bdat": "sas7bdat", ".json": "json", ".jsonl": "json"}

_RESAVE = "Open it in a spreadsheet, and save it as xlsx or CSV"
_EXPORT = "Export its table as CSV or Parquet"
_UNREAD = {
    _TOP + rb"(?i:(?!<\?)(<.*)?<(!doctype html|!--|html|head|meta|body|table|div|style)\W)": (
        "HTML",
        _RESAVE,
    ),
    _TOP + rb"MIME-Version:": ("a web archive", _RESAVE),
    _TOP + rb"<(\?xml|\w.*(</\w|/>))": ("XML or HTML", f"{_RESAVE}, or use pandas.read_xml"),
    rb"RD[XAB]\d\n|X\n\0\0\0": ("an R data file", "In R, save its table with write.csv"),
    rb"SQLite format 3": ("a SQLite database", "Read its table with pandas.read_sql"),
    rb"\x80[\x02-\x05][\x95c}\]]": ("a pickle", "If you trust it, use pandas.read_pickle"),
    rb"\x93NUMPY": ("a NumPy array", "Read it with numpy.load, for pml.fit_arrays"),
    rb"\x89HDF": ("an HDF5 or NetCDF file, such as a saved fit", _EXPORT),
    rb"MATLAB \d": ("a MATLAB file", _EXPORT),
    rb"\0\x01\0\0Standard (Jet|ACE)": ("an Access database", _EXPORT),
    rb"ORC[\0-\x1f]": ("an ORC file", "Read it with pandas.read_orc"),
    rb"Obj\x01": ("an Avro file", _EXPORT),
    rb"\xff\xff\xff\xff": ("an Arrow stream", "Read it with pyarrow.ipc.open_stream"),
    rb"FEA1": ("a Feather file of version 1", "Read it with pandas.read_feather"),
    rb"%PDF-": ("a PDF document", "Get the table from its source, as CSV or xlsx"),
    rb"7z\xbc\xaf|Rar!\x1a|.{257}ustar(\0|  \0)": ("a 7z, RAR or tar archive", "Unpack it"),
}


def format_of(content: Content) -> str:
    """The name of a format that is read, which is "text" if no other shows."""
    start = content.start()
    if start.startswith((b"\xff\xfe", b"\xfe\xff")):  # Windows programs often export UTF-16.
        start = start.decode("utf-16", "replace").encode()
    for form, magic in _READ.items():
        if re.match(magic, start, re.DOTALL):
            return form
    for magic, (name, way_out) in _UNREAD.items():
        if re.match(magic, start, re.DOTALL):
            raise DataError(f"{content.title} is {name}, which pmlcore does not read. {way_out}.")
    return _SUFFIXES.get(content.name.suffix.lower(), "text")
