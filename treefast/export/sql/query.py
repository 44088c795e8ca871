"""Builds a per-row computation as a chain of subqueries that define named variables."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

from treefast.export.input_encoding import check_distinct
from treefast.export.sql.dialects import Dialect

VARIABLE = re.compile(r"\b[a-z]+_\d+\b")
# SQLite and DuckDB limit an expression's depth to 1,000, and each + adds 1. Older SQLite versions
# limit a function to 127 arguments.
MAX_TERMS = 200
MAX_ARGUMENTS = 100


class QueryBuilder:
    """Each variable is computed in the earliest possible subquery, and kept until its last use."""

    def __init__(self, table: Sequence[str], dialect: Dialect) -> None:
        self.dialect = dialect
        self._table = table
        self._columns: set[str] = set()
        self._steps: dict[int, dict[str, str]] = defaultdict(dict)
        self._variable_steps: dict[str, int] = {}
        self._last_use: dict[str, int] = {}
        self._shared_count = 0

    def qualify_column(self, name: str) -> str:
        """Return a qualified column name. SQLite reads an unknown unqualified name as a string."""
        self._columns.add(name)
        return f"source.{self.dialect.quote_name(name)}"

    def define_input(self, prefix: str, expression: str) -> str:
        """Return a variable for an expression of the table's columns."""
        return self._add_variable(prefix, expression, 0)

    def define(self, prefix: str, expression: str, min_step: int = 1) -> str:
        """Return a variable for an expression of other variables."""
        used = self._find_variables(expression)
        step = max([min_step, *(self._variable_steps[name] + 1 for name in used)])
        for name in used:
            self._last_use[name] = max(self._last_use[name], step)
        return self._add_variable(prefix, expression, step)

    def define_shared(self, expression: str, min_step: int) -> str:
        """Like `define`, but spread over the subqueries, whose number of columns is limited."""
        min_step = max(min_step, self._shared_count // MAX_TERMS + 1)
        self._shared_count += 1
        return self.define("leaf", expression, min_step)

    def define_sum(self, terms: Sequence[str]) -> str:
        """Return a variable for a sum that is evaluated strictly from left to right."""
        max_length = self.dialect.max_term_length
        terms = [self.define("term", term) if len(term) > max_length else term for term in terms]
        total: list[str] = []
        for start in range(0, len(terms), MAX_TERMS):
            total = [self.define("sum", "\n    + ".join([*total, *terms[start:][:MAX_TERMS]]))]
        return total[0]

    def define_extremum(self, function: str, variables: Sequence[str]) -> str:
        """Return a variable for the maximum or minimum of `variables`."""
        best = variables[0]
        for start in range(1, len(variables), MAX_ARGUMENTS):
            others = ", ".join(variables[start:][:MAX_ARGUMENTS])
            best = self.define("best", f"{function}({best}, {others})")
        return best

    def define_sorted(self, variables: Sequence[str]) -> list[str]:
        """Return variables for the same values in ascending order, by an odd-even sort."""
        values = list(variables)
        for step in range(len(values)):
            for index in range(step % 2, len(values) - 1, 2):
                pair = f"({values[index]}, {values[index + 1]})"
                values[index] = self.define("lower", self.dialect.least + pair)
                values[index + 1] = self.define("upper", self.dialect.greatest + pair)
        return values

    def select(self, results: Mapping[str, str]) -> str:
        """Return the complete query, given the expression of each result column."""
        dialect, n_steps = self.dialect, max(self._steps, default=0) + 1
        check_distinct(map(dialect.normalize_name, self._columns), dialect.title)
        if n_steps > dialect.max_subqueries:
            raise dialect.make_error(
                f"cannot plan the {n_steps:,} nested subqueries that this model needs. "
                f"The limit is {dialect.max_subqueries}"
            )
        for expression in results.values():
            self._last_use |= dict.fromkeys(self._find_variables(expression), n_steps)
        source = ".".join(map(dialect.quote_name, self._table)) + " AS source"
        prefix = "stage" if self._table[-1].lower().startswith("step") else "step"
        subqueries, live = [], list[str]()
        for step in range(n_steps):
            live = [name for name in live if self._last_use[name] > step]
            items = live + [f"{text} AS {name}" for name, text in self._steps[step].items()]
            select = self._write_select(items, source) + dialect.optimization_fence
            source = f"{prefix}{step}"
            subqueries.append(f"{source} AS (\n{select}\n)")
            live += self._steps[step]
        items = [f"{text} AS {dialect.quote_name(name)}" for name, text in results.items()]
        return "WITH " + ", ".join(subqueries) + "\n" + self._write_select(items, source)

    def _write_select(self, items: list[str], source: str) -> str:
        if len(items) > self.dialect.max_columns:
            raise self.dialect.make_error(
                f"allows a query {self.dialect.max_columns:,} columns, but this model's features "
                f"and scores need {len(items):,}"
            )
        return "SELECT\n  " + ",\n  ".join(items or ["1 AS one"]) + f"\nFROM {source}"

    def _find_variables(self, expression: str) -> set[str]:
        """A label that looks like a variable is harmless: it only extends that variable's life."""
        return self._variable_steps.keys() & VARIABLE.findall(expression)

    def _add_variable(self, prefix: str, expression: str, step: int) -> str:
        name = f"{prefix}_{len(self._variable_steps)}"
        self._steps[step][name] = expression
        self._variable_steps[name] = self._last_use[name] = step
        return name


class SumBuilder:
    """Accumulates several sums in batches, so that a shared variable lives for one subquery."""

    def __init__(self, query: QueryBuilder, initial_values: Sequence[float]) -> None:
        self.query = query
        self._terms = [[query.dialect.format_float(value)] for value in initial_values]
        self._batch_index = self._shared_count = 0

    def define_shared(self, expression: str) -> str:
        """Return a variable for an expression that several terms of the next `add` use."""
        self._shared_count += 1
        return self.query.define_shared(expression, self._batch_index + 1)

    def add(self, terms: Mapping[int, str]) -> None:
        """Add each term to the sum whose index is its key."""
        is_full = self._shared_count == MAX_TERMS
        for index, term in terms.items():
            self._terms[index].append(term)
            is_full |= len(self._terms[index]) == MAX_TERMS
        if is_full:
            self._terms = [[total] for total in self.define_totals()]
            self._batch_index, self._shared_count = self._batch_index + 1, 0

    def define_totals(self) -> list[str]:
        """Return a variable for each sum of the terms so far."""
        return list(map(self.query.define_sum, self._terms))
