"""SQL dialects: how each database quotes names, writes literals and encodes a column."""

import math
import re
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any

import numpy as np
from sqlglot import exp

from treefast.data import Feature
from treefast.data.datetimes import NANOSECONDS_PER_SECOND, count_nanoseconds
from treefast.data.scalars import infer_value_kind, to_category
from treefast.data.text import MISSING_MARKERS
from treefast.exceptions import UnsupportedModelError
from treefast.export.input_encoding import ColumnEncoding, check_unicode

# The branches of one CASE in a search. At this width, 16 million values nest 8 deep.
SEARCH_BRANCHES = 8


class Dialect:
    """Base class of the dialects. All user text goes through `quote_name` or `quote_text`."""

    key: str
    title: str
    double: str
    wide_integer: str
    integer_limit: float
    max_columns: float
    max_subqueries: int
    infinity: str
    greatest, least = "GREATEST", "LEAST"
    # Appended to a subquery, so that the planner does not inline its expressions into each use.
    optimization_fence = ""
    # A term of a sum with more characters than this is computed in a separate column.
    max_term_length = math.inf
    # The template for an element of a constant array, if the database has arrays.
    array_element: str | None = None

    def make_error(self, reason: str) -> Exception:
        return UnsupportedModelError(f"{self.title} {reason}.")

    def quote_name(self, name: str) -> str:
        if not name or "\0" in name:
            raise self.make_error(f"cannot have a table or column named {name!r}")
        return exp.to_identifier(check_unicode(name), quoted=True).sql(self.key)

    def normalize_name(self, name: str) -> str:
        """Return the normalized form in which the database compares a name."""
        return name.encode().lower().decode()

    def quote_text(self, text: str) -> str:
        """Write backslashes by character code, since a server setting can make them escapes."""
        pieces = [
            exp.Chr(expressions=[exp.convert(ord(piece))]) if index % 2 else exp.convert(piece)
            for index, piece in enumerate(re.split(r"([\\\0])", check_unicode(text)))
        ]
        joined = " || ".join(piece.sql(self.key) for piece in pieces)
        return joined if len(pieces) == 1 else f"({joined})"

    def format_float(self, value: float) -> str:
        """Return a literal that is parsed as exactly this double."""
        if math.isinf(value):
            return self.infinity if value > 0 else f"-{self.infinity}"
        return self._format_finite(value)

    def _format_finite(self, value: float) -> str:
        raise NotImplementedError

    def format_integer(self, value: int) -> str:
        if not -self.integer_limit <= value < self.integer_limit:
            raise self.make_error(f"has no integer type that holds {value}")
        return str(value)

    def format_label(self, value: Any) -> str:
        category = to_category(value)
        # A time whose category is text is beyond the range or resolution of the SQL types.
        if isinstance(category, str) and infer_value_kind(value) == "category":
            return self.quote_text(category)
        if isinstance(category, bool):
            return str(category).upper()
        if isinstance(category, int):
            return self.format_integer(category)
        if isinstance(category, datetime | timedelta):
            return self._format_time(category)
        raise self.make_error(f"cannot represent the label {value!r}")

    def _format_time(self, time: datetime | timedelta) -> str:
        if isinstance(time, timedelta):
            return f"INTERVAL '{count_nanoseconds(time) // 1000} microseconds'"
        return f"{'TIMESTAMPTZ' if time.tzinfo else 'TIMESTAMP'} '{time}'"

    def format_membership(self, variable: str, codes: Sequence[Any]) -> str:
        if len(codes) == 1:
            return f"{variable} = {self._format_operand(str(codes[0]), variable)}"
        return self._format_in_list(variable, codes)

    def _format_in_list(self, variable: str, codes: Sequence[Any]) -> str:
        return f"{variable} IN ({', '.join(map(str, codes))})"

    def format_less_equal(self, variable: str, threshold: float) -> str:
        return f"{variable} <= {self._format_operand(self.format_float(threshold), variable)}"

    def format_lookup(self, index: str, values: np.ndarray) -> str:
        """Return `values[index]`, where `index` is an integer variable."""
        run_ends = np.flatnonzero(np.append(values[:-1] != values[1:], True))
        if self.array_element and len(run_ends) > SEARCH_BRANCHES:
            elements = ",".join(map(repr, values.tolist()))
            return self.array_element.format(elements=elements, index=index)

        def format_search(ends: np.ndarray) -> str:
            if len(ends) == 1:
                return self.format_float(float(values[ends[0]]))
            *groups, last = np.array_split(ends, min(len(ends), SEARCH_BRANCHES))
            clauses = " ".join(
                f"WHEN {index} <= {self._format_operand(str(group[-1]), index)} "
                f"THEN {format_search(group)}"
                for group in groups
            )
            return f"CASE {clauses} ELSE {format_search(last)} END"

        return format_search(run_ends)

    def _format_operand(self, constant: str, variable: str) -> str:
        """Return a constant in the form in which it is compared with `variable`."""
        return constant

    def encode_column(self, column: str, encoding: ColumnEncoding) -> str:
        """Return a column's encoded value, which is NULL if missing or an unseen category."""
        source, keys = encoding
        if keys is None:
            return self._read_numeric(column, source)
        if encoding.is_text:
            expression, constants = self._read_text(column, keys), map(self.quote_text, keys)
        elif source.is_categorical:
            expression, constants = column, map(self.format_integer, keys)
        else:
            expression, constants = self._read_numeric(column, source), map(self.format_float, keys)
        operands = (self._format_operand(each, column) for each in constants)
        pairs = zip(operands, keys.values(), strict=True)
        cases = " ".join(f"WHEN {key} THEN {code}" for key, code in pairs)
        return f"CASE {expression} {cases} END"

    def read_as_printed(self, column: str) -> str:
        """Return a numeric column with the values that the database's drivers return for it."""
        return column

    def _read_text(self, column: str, categories: Iterable[str]) -> str:
        """Return a text or binary column as text that is compared bytewise, in any collation."""
        raise NotImplementedError

    def _read_numeric(self, column: str, feature: Feature) -> str:
        if feature.kind in ("datetime", "duration"):
            seconds, fraction = self._split_seconds(column, feature)
            return f"CAST({seconds} - ({feature.origin}) AS {self.double}) + {fraction}"
        if feature.origin:
            column += f" - CAST({self.format_integer(feature.origin)} AS {self.wide_integer})"
        return self._replace_nan(f"CAST({column} AS {self.double})")

    def _replace_nan(self, number: str) -> str:
        return f"NULLIF({number}, CAST('NaN' AS {self.double}))"

    def _split_seconds(self, column: str, feature: Feature) -> tuple[str, str]:
        """Return the integer and fractional seconds, as `data.datetimes` computes them."""
        raise NotImplementedError

    def _split_nanoseconds(self, count: str, divide: str) -> tuple[str, str]:
        second = NANOSECONDS_PER_SECOND
        part = f"(({count} % {second} + {second}) % {second})"
        return f"({count} - {part}) {divide} {second}", f"CAST({part} AS {self.double}) / {second}"


class DuckDB(Dialect):
    key, title = "duckdb", "DuckDB"
    double, wide_integer, integer_limit = "DOUBLE", "HUGEINT", 2**127
    max_columns, max_subqueries = math.inf, 200
    infinity = "CAST('Infinity' AS DOUBLE)"
    max_term_length = 1000  # The optimizer visits a term again for each + above it.
    array_element = "CAST('[{elements}]' AS DOUBLE[])[{index} + 1]"

    def _format_finite(self, value: float) -> str:
        text = repr(value)
        return text if "e" in text else f"{text}e0"  # Without an exponent it is a DECIMAL.

    def _format_in_list(self, variable: str, codes: Sequence[Any]) -> str:
        # A long IN is planned as a join, and a forest has thousands.
        return f"CONTAINS({list(codes)}, {variable})"

    def _read_text(self, column: str, categories: Iterable[str]) -> str:
        return (
            f"(CASE WHEN TYPEOF({column}) = 'BLOB' THEN TRY(DECODE(TRY_CAST({column} AS BLOB))) "
            f'ELSE CAST({column} AS TEXT) END) COLLATE "binary"'
        )

    def _split_seconds(self, column: str, feature: Feature) -> tuple[str, str]:
        # Every branch must bind for every type. EPOCH_US has no overload for TIMESTAMPTZ_NS, and
        # would convert TIMESTAMP_S and TIMESTAMP_MS to nanoseconds, which overflow.
        microseconds = f"EPOCH_US({column})"
        if feature.kind == "datetime":
            microseconds = (
                f"CASE WHEN TYPEOF({column}) = 'TIMESTAMP WITH TIME ZONE' "
                f"THEN EPOCH_US(CAST({column} AS TIMESTAMPTZ)) "
                f"ELSE EPOCH_US(CAST({column} AS TIMESTAMP)) END"
            )
        count = (
            f"CASE WHEN SUFFIX(TYPEOF({column}), '_NS') THEN EPOCH_NS({column}) "
            f"ELSE CAST({microseconds} AS HUGEINT) * 1000 END"
        )
        return self._split_nanoseconds(count, "//")


class PostgreSQL(Dialect):
    key, title = "postgres", "PostgreSQL"
    double, wide_integer, integer_limit = "FLOAT8", "NUMERIC", math.inf
    max_columns, max_subqueries = 1600, 200
    infinity = "CAST('Infinity' AS FLOAT8)"
    optimization_fence = " OFFSET 0"
    array_element = "('{{{elements}}}'::FLOAT8[])[{index} + 1]"

    def normalize_name(self, name: str) -> str:
        return name.encode()[:63].decode(errors="ignore")

    def quote_text(self, text: str) -> str:
        if "\0" in text:
            raise self.make_error(f"cannot store the NUL character in {text!r}")
        return super().quote_text(text)

    def _format_finite(self, value: float) -> str:
        return f"{value!r}::FLOAT8"

    def read_as_printed(self, column: str) -> str:
        return (
            f"CASE WHEN {self._format_type_check(column, 'real')} "
            f"THEN CAST(CAST({column} AS TEXT) AS FLOAT8) ELSE CAST({column} AS FLOAT8) END"
        )

    def _format_type_check(self, column: str, type_name: str) -> str:
        # COALESCE resolves a domain to its base type.
        return f"PG_TYPEOF(COALESCE({column}, NULL)) = '{type_name}'::REGTYPE"

    def _read_text(self, column: str, categories: Iterable[str]) -> str:
        text = f"CAST({column} AS TEXT)"
        clauses = (
            f"WHEN {self._format_type_check(column, 'bytea')} "
            f"THEN CONVERT_FROM(CAST({text} AS BYTEA), 'UTF8')"
        )
        # The cast strips the padding of CHAR(n). Drivers keep it, and so does CONCAT.
        if padded := ", ".join(self.quote_text(each) for each in categories if each.endswith(" ")):
            clauses += f' WHEN CONCAT({column}) COLLATE "C" IN ({padded}) THEN CONCAT({column})'
        return f'(CASE {clauses} ELSE {text} END) COLLATE "C"'

    def _read_numeric(self, column: str, feature: Feature) -> str:
        is_boolean = feature.kind == "boolean"  # which has no cast to a double
        return super()._read_numeric(
            f"CAST({column} AS INTEGER)" if is_boolean else column, feature
        )

    def _split_seconds(self, column: str, feature: Feature) -> tuple[str, str]:
        exact = f"EXTRACT(EPOCH FROM {column})"
        return f"FLOOR({exact})", f"CAST({exact} - FLOOR({exact}) AS FLOAT8)"


class SQLite(Dialect):
    key, title = "sqlite", "SQLite"
    double, wide_integer, integer_limit = "REAL", "INTEGER", 2**63
    max_columns, max_subqueries = 2000, 500
    infinity = "9e999"
    greatest, least = "MAX", "MIN"
    optimization_fence = " LIMIT -1 OFFSET 0"

    def _format_finite(self, value: float) -> str:
        """SQLite can misround the shortest digits of a double, and any digits of a tiny one."""
        if 0 < abs(value) < 1e-250:
            return f"({value * 2.0**400:.17e} * {2.0**-400:.17e})"
        return repr(value) if Decimal(repr(value)) == value else f"{value:.17e}"

    def _format_operand(self, constant: str, variable: str) -> str:
        # SQLite compares each constant operand with all earlier ones. IFNULL hides that it is one.
        return f"IFNULL({constant}, {variable})"

    def _format_time(self, time: datetime | timedelta) -> str:
        return (
            f"'{time}'"
            if isinstance(time, datetime)
            else self.format_integer(count_nanoseconds(time))
        )

    def _read_text(self, column: str, categories: Iterable[str]) -> str:
        return f"CAST({column} AS TEXT) COLLATE BINARY"

    def _read_numeric(self, column: str, feature: Feature) -> str:
        """SQLite reads text that it cannot parse as 0 or NULL, so the query checks the text."""
        if feature.kind == "datetime":
            is_valid = f"{self._split_seconds(column, feature)[0]} IS NOT NULL"
        else:
            is_valid = f"CAST({column} AS NUMERIC) = {column}"
        markers = ", ".join(map(self.quote_text, sorted(MISSING_MARKERS)))
        is_present = f"LOWER(TRIM({column})) NOT IN ({markers}) AND TRIM({column}) <> 'None'"
        # RAISE works only in triggers. The error for an invalid JSON path quotes the path.
        message = self.quote_text(
            f"Column {feature.name} has a value that is not a {feature.kind}: "
        )
        return (
            f"CASE WHEN {is_valid} THEN {super()._read_numeric(column, feature)} "
            f"WHEN {is_present} THEN JSON_EXTRACT('{{}}', {message} || {column}) END"
        )

    def _replace_nan(self, number: str) -> str:
        return number  # SQLite stores NaN as NULL.

    def _split_seconds(self, column: str, feature: Feature) -> tuple[str, str]:
        if feature.kind == "duration":
            return self._split_nanoseconds(column, "/")
        # The date functions round to milliseconds, so the fraction is extracted from the text.
        tail = f"SUBSTR({column}, 20)"
        zone = f"LTRIM({tail}, '.0123456789')"
        digits = f"SUBSTR({tail}, 2, MAX(LENGTH({tail}) - LENGTH({zone}) - 1, 0))"
        return (
            f"STRFTIME('%s', SUBSTR({column}, 1, 19) || {zone})",
            f"CAST(SUBSTR({digits} || '000000000', 1, 9) AS REAL) / {NANOSECONDS_PER_SECOND}",
        )


DIALECTS = {dialect.key: dialect for dialect in (DuckDB(), SQLite(), PostgreSQL())}
