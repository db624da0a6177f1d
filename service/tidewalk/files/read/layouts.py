"""The layouts that tidewalk knows by their marks, and what each says about its rows."""

import re
from typing import NamedTuple

from tidewalk.errors import InputError


class Layout(NamedTuple):
    name: str = ""
    marks: str = ""  # patterns, apart by spaces, all found in the first lines or the columns' names
    refusal: str = ""
    fields: str = ""  # the columns to prefer, spelled as in --fields
    header: str = ""  # the names of the columns, for a file that has none
    preamble: str = ""  # a pattern for what stands above the rows
    respellings: tuple[tuple[str, str], ...] = ()  # patterns in the text, and their replacements
    long_rows: bool = False  # rows have more cells than the header
    day_first: bool = False
    id_folder: int = 0  # the object is named after the folder this many levels up
    kinds: tuple[str, ...] = ()
    direction: str = ""
    ops: tuple[tuple[str, str], ...] = ()


_MATRIX = r"^%+MatrixMarket"
_BEFORE_SIZE = r"\A(?:.*\n)*?%+(?i:MatrixMarket).*\n(%.*\n|[^\S\n]*\n)*[^\S\n]*"
_EXPORT = "export its edges as a table"
_SIGNS = (("+1", "add"), ("1", "add"), ("-1", "delete"))
_ATTRIBUTES = ((r"\{.*'weight': (?:np\.\w+\()?([^,})\n]+).*\}", "$1"), (r"\{.*\}", '""'))

LAYOUTS = (
    Layout("Danish AIS", r"type.of.mobile", day_first=True),
    Layout("aisstream", r"metadata\.time_utc", fields="time=MetaData.time_utc"),
    Layout("Movebank", r"\bvisible\b location.lat|individual.local", fields="valid=visible"),
    Layout("Traccar", r"\bvalid\b \bfixtime\b", fields="valid=valid"),
    Layout("OpenSky", r"icao24 lastposupdate", fields="time=lastposupdate"),
    Layout("OpenSky", r"icao24 time_position", fields="time=time_position"),
    Layout("OwnTracks", r"\b_type\b \btst\b", fields="time=tst"),
    Layout("GeoJSON", r"^geometry.coord ^properties", fields="lon=coordinates.0,lat=coordinates.1"),
    Layout("GeoLife", r"\AGeolife\strajectory", preamble=r"(.*\n){6}", id_folder=2),
    Layout("", r"\AGeolife\strajectory", header="lat,lon,zero,altitude,days,date,time"),
    Layout("Neo4j", r"\b_start\b \b_end\b", fields="source=_start,target=_end"),
    Layout("JODIE", r"comma_separated_list_of_features", long_rows=True),
    Layout("networkx", r"^[^\s,]+\s[^\s,]+\s\{('.*)?\}\s*$", respellings=_ATTRIBUTES),
    Layout("", r"^[^\s,]+\s[^\s,]+\s\{('.*)?\}\s*$", header="source,target,weight"),
    Layout("KONECT", r"^%\s?(a?sym|bip)\s", preamble=r"(.*\n)*?%"),
    Layout("symmetric", r"^%\s?sym\s", direction="symmetric"),
    Layout("", r"^%\s?asym\s", direction="directed"),
    Layout("", r"^%\s?bip\s", kinds=("left", "right")),
    Layout("dynamic", r"^%\s?\w{3,4}\sdynamic", header="source,target,op,time", ops=_SIGNS),
    Layout("Matrix Market", _MATRIX, preamble=_BEFORE_SIZE + r".*\n", direction="directed"),
    Layout("symmetric", _MATRIX + r".*\b(symmetric|hermitian)", direction="symmetric"),
    Layout("", _MATRIX + rf" {_BEFORE_SIZE}(\d+)\s+(?!\2\s)\d", kinds=("row", "column")),
    Layout("a dense Matrix Market array", _MATRIX + r".*\sarray", "save it in coordinate form"),
    Layout("XML or HTML", r"\A\s*<(\?xml|!doctype|!--|html|\w[^>]*>\s*<\w+\s)", "export it as CSV"),
    Layout("GML", r"^graph\s*\[ \snode\s*\[", _EXPORT),
    Layout("Pajek", r"^\*vertices\s+\d", _EXPORT),
    Layout("DOT", r"^(strict\s)?(di)?graph\s+\S*\s*\{(?!['}])", _EXPORT),
    Layout("a Git LFS pointer", r"\Aversion\shttps://git-lfs", "fetch the data with git lfs pull"),
)
FOREIGN = {
    ".xls .xlsb .ods .numbers": "a workbook that is not .xlsx; save it as .xlsx or CSV",
    ".zip .7z .rar .tar .tgz": "an archive that is not read here; unpack it first",
    ".gml .graphml .gexf .net .dot .gv .adjlist": f"named like a format of graphs; {_EXPORT}",
    ".shp .gpkg .kml .kmz .tcx .fit .nc": "in a format of maps or devices; export it as CSV",
    ".sqlite .db .h5 .mat .npz .npy .pkl .rds .feather .arrow .avro .pb": "in a binary format; "
    "export it as CSV or Parquet",
}


def layout_of(head: str) -> Layout:
    """Combine the layouts whose marks are in this text. A later one overrides an earlier."""
    head, flags = head[:20_000], re.IGNORECASE | re.MULTILINE
    found = [each for each in LAYOUTS if all(re.search(m, head, flags) for m in each.marks.split())]
    for each in found:
        if each.refusal:
            raise InputError(f"is {each.name}, which is not read; {each.refusal}")
    given = {key: value for each in found for key, value in each._asdict().items() if value}
    return Layout(**given)._replace(name=", ".join(each.name for each in found if each.name))
