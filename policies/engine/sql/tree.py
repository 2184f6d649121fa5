"""Finds the tables and functions of a query, or of a statement that changes rows or tables."""

from sqlglot import exp

from policies.engine.budgets import SchemaTime
from policies.engine.sql import harmless, names, parsing, positions
from policies.engine.sql.effects import Effects
from policies.engine.sql.names import Name
from policies.engine.sql.tokens import Token, Unclear

_QUERY_STARTS = {"select", "with", "values", "table", "("}
_WRITE_STARTS = {"insert", "replace", "update", "delete", "merge", "truncate", "create", "alter", "drop"}
_DEFINITIONS = (exp.Create, exp.Alter, exp.Drop, exp.TruncateTable)
_WRITES = (exp.Insert, exp.Update, exp.Delete, exp.Merge, *_DEFINITIONS)
_QUERIES = (exp.Select, exp.SetOperation, exp.Subquery, exp.Values)
# Any other node makes the statement unclear. Functions are judged by their names, among the tokens.
_OF_QUERIES = (
    *_QUERIES,
    *(exp.Condition, exp.Func, exp.Identifier, exp.Var, exp.Star, exp.Alias, exp.Tuple, exp.Kwarg),
    *(exp.With, exp.CTE, exp.From, exp.Join, exp.Table, exp.TableAlias, exp.Lateral, exp.Where, exp.Having),
    *(exp.Group, exp.Cube, exp.Rollup, exp.GroupingSets, exp.Distinct, exp.Order, exp.Ordered),
    *(exp.Limit, exp.LimitOptions, exp.Offset, exp.Fetch, exp.WindowSpec, exp.Filter, exp.WithinGroup),
    *(exp.DataType, exp.DataTypeParam, exp.Interval, exp.IntervalSpan, exp.AtTimeZone, exp.Slice),
    *(exp.JSONPath, exp.JSONPathPart, exp.JSONKeyValue, exp.TableSample, exp.All, exp.Any),
)
_OF_WRITES = (
    *_WRITES,
    *(exp.Into, exp.Lock, exp.Schema, exp.Returning, exp.OnConflict, exp.When, exp.Whens),
    *(exp.ColumnDef, exp.ColumnConstraint, exp.ColumnConstraintKind, exp.Constraint, exp.Reference),
    *(exp.PrimaryKey, exp.ForeignKey, exp.Index, exp.IndexParameters, exp.AddConstraint),
    *(exp.AlterColumn, exp.AlterRename, exp.RenameColumn),
    *(exp.Properties, exp.TemporaryProperty, exp.LikeProperty),
)
_SQLITE_TABLE_FUNCTIONS = {"json_each", "json_tree", "generate_series"}
# PostgreSQL takes these for functions, even in FROM and with no brackets.
_BARE_FUNCTIONS = {
    *("user", "current_user", "session_user", "system_user", "current_role", "current_catalog"),
    *("current_schema", "current_date", "current_time", "current_timestamp", "localtime", "localtimestamp"),
}


def read(tokens: list[Token], dialect: str, effects: Effects, time: SchemaTime) -> bool:
    """Add the statement's tables and functions to `effects`, and say whether it writes. Raises Unclear."""
    if not tokens or tokens[0].key not in _QUERY_STARTS | _WRITE_STARTS:
        raise Unclear
    return _Statement(tokens, dialect, effects, time).read()


class _Statement:
    def __init__(self, tokens: list[Token], dialect: str, effects: Effects, time: SchemaTime) -> None:
        self.tokens = tokens
        self.keys = positions.keys_of(tokens)
        self.dialect = dialect
        self.effects = effects
        self.time = time
        self.root, self.indexes = parsing.parse(tokens, dialect, time)
        self.writes = self.keys[0] in _WRITE_STARTS or positions.has_a_word_that_writes(tokens)
        # Where the tree has a table's name start, and where it has a name that columns may follow.
        self.table_starts: set[int] = set()
        self.not_calls: set[int] = set()
        # The aliases of functions in FROM, each with its columns. One with no alias has the empty name.
        self.function_aliases: dict[str, set[str]] = {}
        self.qualified_columns: list[exp.Column] = []

    def read(self) -> bool:
        if not isinstance(self.root, _QUERIES + _WRITES):
            raise Unclear
        self._walk()
        calls = set(positions.of_calls(self.tokens)) - self.not_calls
        for index in calls:
            self._call(self._name_ending_at(index))
        for index in set(positions.of_tables(self.tokens, self.dialect)) - self.table_starts:
            self._function_in_from(index + 2 if self.keys[index + 1] == "." else index, calls)
        if self.dialect == "postgres":
            self._calls_written_as_columns()
        return self.writes

    def _walk(self) -> None:
        # Each node comes with the names that WITH has defined for it.
        waiting: list[tuple[exp.Expr, frozenset[str]]] = [(self.root, frozenset())]
        while waiting:
            node, defined = waiting.pop()
            self.time.spend()
            self._visit(node, defined)
            with_ = node.args.get("with_")
            if with_:
                if not all(isinstance(cte, exp.CTE) for cte in with_.expressions):
                    raise Unclear
                for cte in with_.expressions:
                    with_itself = defined | {self._name(cte.args["alias"].this)}
                    waiting.append((cte, with_itself if with_.args.get("recursive") else defined))
                    defined = with_itself
            waiting += [(child, defined) for child in node.iter_expressions() if child is not with_]

    def _visit(self, node: exp.Expr, defined: frozenset[str]) -> None:
        if isinstance(node, _OF_WRITES):
            self.writes = True
        elif not isinstance(node, _OF_QUERIES):
            raise Unclear
        if isinstance(node, _DEFINITIONS):
            self._definition(node)
        elif isinstance(node, exp.Table) and isinstance(node.this, exp.Identifier):
            self._table(node, defined)
        elif isinstance(node, exp.Table | exp.Lateral | exp.Unnest):
            self._source(node)
        elif isinstance(node, exp.TableAlias) and node.this and node.columns:
            self.not_calls.add(self._index(node.this))
        elif isinstance(node, exp.In) and node.args.get("field"):
            self._in_a_table(node.args["field"], defined)
        elif isinstance(node, exp.Column) and node.args.get("table") and not node.is_star:
            self.qualified_columns.append(node)
        elif isinstance(node, exp.DataType) and node.this is exp.DType.USERDEFINED:
            # A cast to a user's type runs that type's functions.
            kind = node.args["kind"]
            last = kind.expression if isinstance(kind, exp.Dot) else kind
            self._call(self._name_ending_at(self._index(last)))

    def _definition(self, node: exp.Expr) -> None:
        kind = str(node.args.get("kind") or "TABLE").upper()
        is_known = kind in ("TABLE", "VIEW", "COLUMN") or (kind == "INDEX" and isinstance(node, exp.Create))
        cascades = "cascade" in self.keys and not isinstance(node, exp.Create)
        if not is_known or cascades or node.args.get("is_database"):
            raise Unclear

    def _table(self, node: exp.Table, defined: frozenset[str]) -> None:
        index = self._index(node.this)
        if isinstance(node.parent, exp.Lock):
            return
        is_read = isinstance(node.parent, exp.From | exp.Join | exp.Subquery) or node.arg_key == "using"
        if is_read and self.keys[index + 1] == "(":
            raise Unclear
        if self.dialect == "postgres" and self.keys[index] in _BARE_FUNCTIONS:
            raise Unclear
        # The target of a write is a real table, whatever WITH has defined.
        self._touch(index, defined if is_read else frozenset())
        self.not_calls.add(index)

    def _in_a_table(self, field: exp.Expr, defined: frozenset[str]) -> None:
        if self.dialect != "sqlite" or not isinstance(field, exp.Column):
            raise Unclear
        self._touch(self._index(field.this), defined)

    def _touch(self, index: int, defined: frozenset[str]) -> None:
        table = self._name_ending_at(index)
        start = index
        while self.keys[start - 1] == ".":
            start -= 2
        self.table_starts.add(start)
        is_no_table = self.dialect == "mysql" and self.keys[index] == "dual"
        if is_no_table or (not table.schema and table.name in defined):
            return
        self.effects.tables.add(table)
        # A write to pg_settings is a SET, and one to another of these could rename a table.
        is_own = table.name.startswith({"postgres": "pg_", "sqlite": "sqlite_"}.get(self.dialect, ()))
        if (is_own and self.writes) or harmless.shows_other_tables(table, self.dialect):
            self.effects.is_unclear = True

    def _source(self, node: exp.Expr) -> None:
        if isinstance(node, exp.Unnest):
            if isinstance(node.parent, exp.From | exp.Join | exp.Subquery) or node.arg_key == "using":
                self._function_alias(node)
        elif isinstance(node.this, exp.Func):
            self._function_alias(node)
        elif not isinstance(node.this, exp.Subquery | exp.Values):
            raise Unclear

    def _function_alias(self, node: exp.Expr) -> None:
        alias = node.args.get("alias")
        name = self._name(alias.this) if alias else ""
        columns = {"key", "value", "ordinality"}
        for column in [*(alias.columns if alias else ()), node.args.get("offset")]:
            if isinstance(column, exp.Identifier):
                columns.add(self._name(column))
        self.function_aliases[name] = columns & self.function_aliases.get(name, columns)

    def _function_in_from(self, index: int, calls: set[int]) -> None:
        """The tokens have a table here and the tree has none, so it must be a function."""
        if index not in calls:
            raise Unclear
        function = self._name_ending_at(index)
        if self.dialect == "sqlite" and function.name not in _SQLITE_TABLE_FUNCTIONS:
            # It is a virtual table with arguments, whatever it is called.
            self.effects.tables.add(function)

    def _calls_written_as_columns(self) -> None:
        """Count `(x).f` as `f(x)`, as PostgreSQL may, and `g.f` too if g is a function in FROM."""
        for index, token in enumerate(self.tokens):
            if token.is_name and self.keys[index - 1] == ".":
                start = index - 2
                while self.keys[start - 1] == ".":
                    start -= 2
                if not self.tokens[start].is_name:
                    self._call(Name("", names.of(token, self.dialect)))
        for column in self.qualified_columns if self.function_aliases else ():
            name = self._name(column.this)
            for alias in (self._name(column.args["table"]), ""):
                if alias in self.function_aliases and name not in self.function_aliases[alias]:
                    self._call(Name("", name))

    def _call(self, function: Name) -> None:
        if not harmless.is_harmless(function, self.dialect):
            self.effects.functions.add(function)

    def _index(self, node: object) -> int:
        start = node.meta.get("start") if isinstance(node, exp.Identifier) else None
        if start not in self.indexes:
            raise Unclear
        return self.indexes[start]

    def _name(self, node: object) -> str:
        return names.of(self.tokens[self._index(node)], self.dialect)

    def _name_ending_at(self, index: int) -> Name:
        schema = names.of(self.tokens[index - 2], self.dialect) if self.keys[index - 1] == "." else ""
        return Name(schema, names.of(self.tokens[index], self.dialect))
