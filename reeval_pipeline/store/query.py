"""A user's SQL, which can read the store's tables and nothing else."""

from typing import TYPE_CHECKING, Any, NamedTuple

from reeval_pipeline.errors import UsageError
from reeval_pipeline.store.database import Database
from reeval_pipeline.store.views import VIEWS

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection as Connection

# A read-only connection can still write files, attach them and install extensions.
_CONFINED = """
    SET TimeZone = 'UTC'; SET temp_directory = ''; SET python_enable_replacements = false;
    SET enable_external_access = false; SET lock_configuration = true; BEGIN TRANSACTION READ ONLY"""


class Answer(NamedTuple):
    columns: list[str]
    rows: list[tuple[Any, ...]]


def query(database: Database, sql: str) -> Answer:
    import duckdb

    def ask(connection: "Connection") -> Answer:
        connection.execute(_CONFINED)
        if [each.type for each in connection.extract_statements(sql)] != [duckdb.StatementType.SELECT]:
            raise UsageError("query only reads: give it one SELECT, DESCRIBE, SHOW or SUMMARIZE statement")
        # Selecting from it gives columns of the same name a suffix.
        result = connection.sql(sql).select("*")
        return Answer(result.columns, result.fetchall())

    try:
        return database.read(ask)
    except duckdb.PermissionException:
        raise UsageError("query reads the store's tables, and no file or address") from None
    except duckdb.CatalogException as error:
        raise UsageError(f"{error}\nThe views are {', '.join(VIEWS)}; DESCRIBE one to see its columns") from None
    except (duckdb.Error, UnicodeError) as error:
        raise UsageError(str(error)) from None
