"""Files as the partitions of a table."""

from collections.abc import Sequence
from pathlib import Path
from urllib.parse import unquote

from bayeslin.data.cells import Cells
from bayeslin.errors import InputError
from bayeslin.readers.csv_file import CsvPartition
from bayeslin.readers.file import File, LocalFile
from bayeslin.readers.names import loosely
from bayeslin.readers.partition import MemoryPartition, Partition
from bayeslin.readers.spelling import Spelling
from bayeslin.readers.workbook import open_workbook


def open_files(file: File, expect: Sequence[str]) -> tuple[list[Partition], Spelling]:
    """A partition for each file, and what the options and the formats say of how values are spelled."""
    partitions: list[Partition] = []
    try:
        files = file.local_files()
        for local, keys in zip(files, _hive_keys(files, expect), strict=True):
            # By the first bytes, since a pipe has no extension and a download often has the wrong one.
            with open(local.path, "rb") as stream:
                start = stream.read(5)
            if start in (b"PAR1\x15", b"PAR1\x00") or (start[:4] == b"PAR1" and ".parquet" in local.label):
                from bayeslin.readers.parquet import ParquetPartition

                partitions.append(ParquetPartition(local, keys))
            else:
                is_workbook = start[:4] in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
                partitions.append((open_workbook if is_workbook else CsvPartition)(local, file, expect))
            expect = expect or partitions[0].header.names
    except OSError as error:
        raise InputError(f"Cannot read {error.filename or file.path!r}: {error.strerror}.") from None
    # Parquet has nulls of its own, so its "NA" is a level, as in a frame.
    has_nulls = not any(isinstance(partition, CsvPartition | MemoryPartition) for partition in partitions)
    return partitions, Spelling(
        file.decimal or {".": ",", ",": "."}.get(file.thousands or ""),
        file.thousands,
        file.dayfirst,
        None if file.na is None and not has_nulls else tuple(file.na or ()),
        in_file=True,
        semicolons=any(partition.separator == ";" for partition in partitions),
    )


def _hive_keys(files: Sequence[LocalFile], expect: Sequence[str]) -> list[dict[str, tuple[str, Cells]]]:
    """For each file, the columns in folder names such as year=2024: its own value, and those of all files.

    Such a folder is a column if it differs among the files, or if the formula names it.
    """
    folders = [
        (part.split("=", 1) for part in Path(local.path).parent.parts if "=" in part) for local in files
    ]
    found = [
        {unquote(name): unquote(value).replace("__HIVE_DEFAULT_PARTITION__", "") for name, value in pairs}
        for pairs in folders
    ]
    columns = {name: Cells.of_texts(keys.get(name, "") for keys in found) for name in found[0]}
    names = [
        name for name in columns if len(columns[name].texts) > 1 or loosely(name) in map(loosely, expect)
    ]
    return [{name: (keys[name], columns[name]) for name in names if name in keys} for keys in found]
