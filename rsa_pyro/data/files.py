"""Open a text file or a workbook as a header and a stream of rows of text."""

import csv
import warnings
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from io import BytesIO, TextIOWrapper
from itertools import islice
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from rsa_pyro.data.header import ROWS_SEARCHED, Header, find_header, table_score
from rsa_pyro.data.memory import format_bytes, require_memory
from rsa_pyro.errors import InputError, TooLargeError, suggest

MOST_BYTES = 500_000_000
MOST_CELLS = 100_000_000
SHRINK = "Keep only the columns that the model uses, or give each distinct row once with a count column."
# On a tie the earlier wins: it is the less likely to stand inside a cell.
_SEPARATORS = "\t;,|"
_OTHER_FORMATS = {
    ".xls",
    ".xlsb",
    ".ods",
    ".numbers",
    ".rds",
    ".rdata",
    ".sav",
    ".dta",
    ".parquet",
    ".json",
    ".zip",
    ".gz",
}


@dataclass(frozen=True)
class Sheet:
    source: str
    header: Header
    # Those under the header.
    rows: Iterator[Sequence[str]]
    separator: str | None = None


def open_sheet(path: Path, expected: Collection[str], sheet: str | None) -> Sheet:
    suffix = path.suffix.lower()
    if suffix in _OTHER_FORMATS:
        raise InputError(f"{path.name}: {suffix} files cannot be read. Save the table as CSV, TSV or xlsx.")
    content = read_bytes(path)
    if suffix in (".xlsx", ".xlsm"):
        return _open_workbook(content, path.name, expected, sheet)
    if sheet is not None:
        raise InputError(f"{path.name} is not an xlsx workbook, so it has no sheet {sheet!r}.")
    return _open_text(content, path.name, expected)


def read_bytes(path: Path) -> bytes:
    try:
        _check_bytes(path.stat().st_size, path.name)
        with path.open("rb") as file:
            # A pipe states no size.
            content = file.read(path.stat().st_size or MOST_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    _check_bytes(len(content), path.name)
    return content


def _check_bytes(n_bytes: int, source: str) -> None:
    if n_bytes > MOST_BYTES:
        raise TooLargeError(f"{source} holds {n_bytes:,} bytes; the limit is {format_bytes(MOST_BYTES)}. {SHRINK}")
    require_memory(3 * n_bytes, f"Reading {source}", SHRINK)


def check_cells(n_cells: int, source: str) -> None:
    if n_cells > MOST_CELLS:
        raise TooLargeError(f"{source} has more than {MOST_CELLS:,} cells, which is the limit. {SHRINK}")


def _empty(source: str) -> InputError:
    return InputError(f"{source} is empty: no column names were found in its first {ROWS_SEARCHED} rows.")


def _open_text(content: bytes, source: str, expected: Collection[str]) -> Sheet:
    try:
        content.decode("utf-8")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(
            f'{source}, line {line}: this is not UTF-8 text. Save it as "CSV UTF-8" or as xlsx.'
        ) from error

    def reader(separator: str, *, strict: bool = False) -> Iterator[list[str]]:
        lines = TextIOWrapper(BytesIO(content), encoding="utf-8-sig")
        return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)

    candidates = []
    for separator in _SEPARATORS:
        head: list[list[str]] = []
        # A broken row is reported by the strict pass, which knows the separator.
        with suppress(csv.Error):
            head.extend(islice(reader(separator), ROWS_SEARCHED))
        if header := find_header(head, expected):
            candidates.append((table_score(head, header), separator, header))
        elif head:
            raise _empty(source)
    if not candidates:
        raise _empty(source)
    _, separator, header = max(candidates, key=lambda candidate: candidate[0])
    check_cells(max(content.count(b"\n"), content.count(b"\r")) * len(header.names), source)

    def rows() -> Iterator[list[str]]:
        number = 0
        try:
            for number, row in enumerate(reader(separator, strict=True), 1):
                if number > header.position + 1:
                    yield row
        except csv.Error as error:
            raise InputError(
                f"{source}, row {number + 1}: a quotation mark is not closed, or text follows it ({error}). "
                'Put the whole cell in quotes, and double each " inside it.'
            ) from error

    return Sheet(source, header, rows(), separator)


@contextmanager
def _workbook_errors(source: str) -> Iterator[None]:
    try:
        with warnings.catch_warnings():
            # About styles and validation rules, which hold no data.
            warnings.filterwarnings("ignore", module="openpyxl")
            yield
    except InputError:
        raise
    except Exception as error:  # openpyxl passes on whatever its zip and XML parsers raise.
        raise InputError(
            f"{source} is damaged, locked by a password, or not an xlsx workbook ({error}). "
            "Save it again as xlsx or CSV."
        ) from error


def _open_workbook(content: bytes, source: str, expected: Collection[str], wanted: str | None) -> Sheet:
    from openpyxl import load_workbook

    with _workbook_errors(source):
        _check_bytes(sum(part.file_size for part in ZipFile(BytesIO(content)).infolist()), f"{source}, unpacked,")
        book = load_workbook(BytesIO(content), read_only=True, data_only=True)
        if wanted is not None and wanted not in book.sheetnames:
            raise InputError(f"{source} has no sheet {wanted!r}. {suggest(wanted, book.sheetnames)}")
        sheets = [book[wanted]] if wanted else [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
        heads = {sheet.title: list(islice(_sheet_rows(sheet), ROWS_SEARCHED)) for sheet in sheets}
    headers = {title: header for title, head in heads.items() if (header := find_header(head, expected))}
    if not headers:
        raise _empty(source)
    # A sheet of notes has none of the expected names, and one column.
    ranks = {title: (min(header.n_known, 2), sum(map(bool, header.names)) > 1) for title, header in headers.items()}
    title, *rivals = [title for title, rank in ranks.items() if rank == max(ranks.values())]
    if rivals:
        raise InputError(
            f"{source} has tables on several sheets ({', '.join(map(repr, [title, *rivals]))}). "
            f"Put the data on one sheet and hide the others, or in Python pass sheet={title!r}."
        )

    def rows() -> Iterator[list[str]]:
        stream = islice(_sheet_rows(book[title]), headers[title].position + 1, None)
        n_cells = 0
        while True:
            with _workbook_errors(source):
                batch = list(islice(stream, ROWS_SEARCHED))
            if not batch:
                return
            # Formatting alone can make a row thousands of cells wide.
            n_cells += sum(map(len, batch))
            check_cells(n_cells, source)
            yield from batch

    return Sheet(f"{source}, sheet {title!r}" if len(book.sheetnames) > 1 else source, headers[title], rows())


def _sheet_rows(sheet: Any) -> Iterator[list[str]]:
    # Some programs state too small an extent, which would cut the table short.
    sheet.reset_dimensions()
    for row in sheet.iter_rows(values_only=True):
        yield [_cell_text(value) for value in row]


def _cell_text(value: object) -> str:
    """As the spreadsheet would write the cell to CSV."""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float):
        return f"{value:.15g}"
    return "" if value is None else str(value)
