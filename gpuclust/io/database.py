"""A private DuckDB database that spills to a temporary folder and fetches nothing."""

import glob
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

import duckdb
import pyarrow as pa

from gpuclust.backends.host import core_limit, free_memory
from gpuclust.backends.memory import capped, parse_size
from gpuclust.errors import InputError, TooLargeError

_LEAST_MEMORY = 400_000_000  # below this DuckDB cannot hold its CSV buffers


class Database:
    """`connection` runs SQL; `folder` disappears with the database."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._numbers = count()
        self.connection = duckdb.connect(
            config={
                "temp_directory": str(folder / "spill"),
                "autoinstall_known_extensions": False,
                "autoload_known_extensions": False,
                "enable_external_file_cache": False,  # it would keep whole Parquet files in memory
                "python_enable_replacements": False,
            }
        )
        # DuckDB knows the limits of a cgroup or a Slurm job, so its own settings are only ever lowered.
        settings = "SELECT current_setting('memory_limit'), current_setting('threads')"
        [(most_memory, most_threads)] = self.connection.execute(settings).fetchall()
        memory = min(max(capped(free_memory()) // 2, _LEAST_MEMORY), parse_size(most_memory))
        threads = max(1, int(min(most_threads, core_limit(), memory // (_LEAST_MEMORY // 2))))
        self.connection.execute(
            f"SET memory_limit = '{memory}B'; SET threads = {threads}; SET enable_progress_bar = false"
        )

    def read_one_row_group_at_a_time(self) -> None:
        """Parquet decodes faster than one consumer works, and each further thread would hold a whole row group."""
        self.connection.execute("SET GLOBAL threads = 1")
        with suppress(duckdb.CatalogException):  # older versions do not read ahead
            self.connection.execute("SET GLOBAL read_ahead_depth = 0")

    def scratch(self) -> Path:
        """A new path in the temporary folder."""
        return self.folder / f"file{next(self._numbers)}"

    def file_literal(self, path: Path) -> str:
        """SQL for exactly this file. DuckDB takes every path for a pattern."""
        if "\\" in path.absolute().as_posix():  # no pattern matches a backslash
            link = self.scratch()
            link.symlink_to(path.absolute())
            path = link
        return literal(glob.escape(str(path.absolute())))

    def batches(self, query: str, rows: int) -> Iterator[pa.RecordBatch]:
        """The result of `query` in order, at most `rows` at a time."""
        with self.connection.cursor() as cursor:
            try:
                yield from cursor.sql(query).to_arrow_reader(rows)
            except OSError as error:  # how Arrow passes on DuckDB's errors
                raise duckdb.IOException(str(error)) from error


@contextmanager
def temporary_database() -> Iterator[Database]:
    with tempfile.TemporaryDirectory(prefix="gpuclust-", ignore_cleanup_errors=True) as folder:
        database = Database(Path(folder))
        try:
            yield database
        except duckdb.OutOfMemoryException as error:
            raise TooLargeError(f"reading the input needs more memory: {first_line(error)}") from error
        except (duckdb.InvalidInputException, duckdb.IOException) as error:
            raise InputError(f"cannot read the input: {first_line(error)}") from error
        finally:
            database.connection.close()


def literal(text: str) -> str:
    """`text` as an SQL string."""
    return "'" + text.replace("'", "''").replace("\0", "' || chr(0) || '") + "'"


def first_line(error: Exception) -> str:
    return str(error).partition("\n")[0]
