"""Random statements that change a table's rows, columns, partitions and file format in Trino."""

import base64
import itertools
import random
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

FORMATS = ("PARQUET", "ORC", "AVRO")
MOMENTS = ["1500-03-01 01:02:03.000004", "1969-12-31 23:59:58.500000", "2400-02-29 23:59:59.999999"]
LITERALS = {
    "boolean": ["true", "false"],
    "integer": ["0", "-2147483648", "2147483647", "7"],
    "bigint": ["0", "-9223372036854775807", "9223372036854775807", "12"],
    "real": ["0.1", "-1e30", "nan()"],
    "double": ["0.1", "1e300", "-infinity()"],
    "decimal(9,2)": ["'0'", "'-0.5'", "'9999999.99'", "'100'"],
    "decimal(30,2)": ["'0'", f"'-{'9' * 28}.99'", "'1.10'"],
    "varchar": ["''", "'a,\"b\"'", "'padded  '", "'é😀'", "chr(10)"],
    "varbinary": ["X''", "X'00ff'"],
    "uuid": ["'f79c3e09-677c-4bbd-a479-3f349cb785e7'"],
    "date": ["'1500-03-01'", "'1969-12-31'", "'2026-09-01'"],
    "time(6)": ["'00:00:00'", "'23:59:59.999999'"],
    "timestamp(6)": [f"'{moment}'" for moment in MOMENTS],
    # In ORC, Trino would read the first of these a second early.
    "timestamp(6) with time zone": [f"'{moment} UTC'" for moment in MOMENTS[1:]],
}
PROMOTIONS = {"integer": "bigint", "real": "double", "decimal(9,2)": "decimal(30,2)"}
PARTITION_FIELDS = ["region", "bucket(id, 2)", "truncate(id, 20)", "year(day)", "day"]


@dataclass
class Type:
    """A primitive, or a "row", "array" or "map" whose keys are strings."""

    kind: str
    members: dict[str, "Type"] = field(default_factory=dict)

    def __str__(self) -> str:
        if self.kind == "row":
            return f"row({', '.join(f'{name} {kind}' for name, kind in self.members.items())})"
        if not self.members:
            return self.kind
        return f"{self.kind}({'varchar, ' * (self.kind == 'map')}{self.members['item']})"

    def comparable(self, value: Any, from_trino: bool) -> Any:
        """A value of Trino's protocol or of the JSON Lines view, in one form for both."""
        if value is None:
            return None
        if self.kind == "row":
            values = value if from_trino else [value[name] for name in self.members]
            pairs = zip(self.members.values(), values, strict=True)
            return [kind.comparable(member, from_trino) for kind, member in pairs]
        if self.kind == "array":
            return [self.members["item"].comparable(item, from_trino) for item in value]
        if self.kind == "map":
            item = self.members["item"]
            return {key: item.comparable(value[key], from_trino) for key in sorted(value)}
        if self.kind in ("real", "double"):
            return struct.pack(">f" if self.kind == "real" else ">d", float(value)).hex()
        if self.kind == "varbinary" and from_trino:
            return base64.b64decode(value).hex()
        if self.kind.startswith("timestamp") and from_trino:
            return value.replace(" UTC", "+00:00").replace(" ", "T")
        return value


class History:
    """Each method gives a statement, and `schema` is the table's once that has run."""

    FIXED = ("id", "region", "day")  # Trino can't drop what an old partition spec uses

    def __init__(self, table: str, seed: int) -> None:
        self.table = table
        self.format = FORMATS[seed % len(FORMATS)]
        self.rng = random.Random(seed)
        self.names = (f"c{number}" for number in itertools.count())
        self.ids = itertools.count()
        self.free_names: list[str] = []
        kinds = map(Type, ["bigint", "varchar", "date"])
        self.schema = Type("row", dict(zip(self.FIXED, kinds, strict=True)))
        for kind in [*map(Type, LITERALS), *(self._nested(k, 2) for k in ("row", "array", "map"))]:
            self.schema.members[next(self.names)] = kind

    def _nested(self, kind: str, depth: int) -> Type:
        names = [next(self.names) for _ in range(3)] if kind == "row" else ["item"]
        return Type(kind, {name: self._type(depth - 1) for name in names})

    def _type(self, depth: int) -> Type:
        if depth > 0 and self.rng.random() < 0.5:
            return self._nested(self.rng.choice(["row", "array", "map"]), depth)
        return Type(self.rng.choice([*LITERALS, *PROMOTIONS]))

    def _literal(self, kind: Type) -> str:
        if self.rng.random() < 0.15:
            text = "NULL"
        elif kind.kind == "row":
            text = f"ROW({', '.join(map(self._literal, kind.members.values()))})"
        elif kind.members:
            keys = [f"'{key}'" for key in "bac"[: self.rng.randrange(4)]]
            text = f"ARRAY[{', '.join(self._literal(kind.members['item']) for _ in keys)}]"
            if kind.kind == "map":
                text = f"MAP(ARRAY[{', '.join(keys)}], {text})" if keys else "MAP()"
        else:
            text = self.rng.choice(LITERALS[kind.kind])
        return f"CAST({text} AS {kind})"

    def _values(self) -> str:
        """Those of a row, after its id."""
        region = self.rng.choice(["'EU'", "'a/b c'", "CAST(NULL AS varchar)"])
        return ", ".join([region, *map(self._literal, list(self.schema.members.values())[2:])])

    def _structs(self, kind: Type, path: str) -> Iterator[tuple[str, Type]]:
        yield path, kind
        for name, member in kind.members.items():
            if member.kind == "row":
                yield from self._structs(member, f"{path}{name}.")

    def _columns(self) -> list[tuple[str, Type, str]]:
        """The path, parent and name of those that may change. Nested ones are listed more often."""
        return [
            (path, parent, name)
            for path, parent in self._structs(self.schema, "")
            for name in list(parent.members) * (5 if path else 1)
            if name not in self.FIXED
        ]

    def _new_name(self, parent: Type) -> str:
        """By preference one that another column has had."""
        unused = [name for name in self.free_names if name not in parent.members]
        return unused[-1] if unused else next(self.names)

    def _assignment(self) -> str:
        name = self.rng.choice(list(self.schema.members)[2:])
        return f"{name} = {self._literal(self.schema.members[name])}"

    def create(self) -> str:
        columns = str(self.schema).removeprefix("row")
        return f"CREATE TABLE {self.table} {columns} WITH (format = '{self.format}')"

    def insert(self) -> str:
        rows = (f"({next(self.ids)}, {self._values()})" for _ in range(8))
        return f"INSERT INTO {self.table} VALUES {', '.join(rows)}"

    def update(self) -> str:
        assignment = self._assignment()
        return f"UPDATE {self.table} SET {assignment} WHERE id % 3 = {self.rng.randrange(3)}"

    def delete(self) -> str:
        return f"DELETE FROM {self.table} WHERE id % 5 = {self.rng.randrange(5)}"

    def merge(self) -> str:
        newest = next(self.ids)
        ids = ", ".join(map(str, [*self.rng.sample(range(newest), 4), newest]))
        return (
            f"MERGE INTO {self.table} t USING (VALUES {ids}) s (id) ON t.id = s.id "
            "WHEN MATCHED AND t.id % 2 = 0 THEN DELETE "
            f"WHEN MATCHED THEN UPDATE SET {self._assignment()} "
            f"WHEN NOT MATCHED THEN INSERT VALUES (s.id, {self._values()})"
        )

    def add_column(self) -> str:
        path, parent, _ = self.rng.choice(self._columns())
        name = self._new_name(parent)
        parent.members[name] = self._type(1)
        return f"ALTER TABLE {self.table} ADD COLUMN {path}{name} {parent.members[name]}"

    def drop_column(self) -> str:
        # Trino can't drop the column with the highest id, nor the only field of a struct.
        path, parent, name = self.rng.choice(
            [column for column in self._columns() if column[2] != list(column[1].members)[-1]]
        )
        del parent.members[name]
        self.free_names.append(name)
        return f"ALTER TABLE {self.table} DROP COLUMN {path}{name}"

    def rename_column(self) -> str:
        path, parent, name = self.rng.choice(self._columns())
        new = self._new_name(parent)
        parent.members = {new if old == name else old: kind for old, kind in parent.members.items()}
        self.free_names.append(name)
        return f"ALTER TABLE {self.table} RENAME COLUMN {path}{name} TO {new}"

    def promote_column(self) -> str:
        narrow = [c for c in self._columns() if c[1].members[c[2]].kind in PROMOTIONS]
        if not narrow:
            return self.add_column()
        path, parent, name = self.rng.choice(narrow)
        wider = parent.members[name] = Type(PROMOTIONS[parent.members[name].kind])
        return f"ALTER TABLE {self.table} ALTER COLUMN {path}{name} SET DATA TYPE {wider}"

    def repartition(self) -> str:
        fields = self.rng.sample(PARTITION_FIELDS, self.rng.randrange(1, 3))
        return f"ALTER TABLE {self.table} SET PROPERTIES partitioning = ARRAY{fields}"

    def change_format(self) -> str:
        return f"ALTER TABLE {self.table} SET PROPERTIES format = '{self.rng.choice(FORMATS)}'"

    def statements(self, rounds: int) -> Iterator[str]:
        """Each round has every kind of statement once, in some order."""
        yield self.insert()
        steps = [self.insert, self.update, self.delete, self.merge, self.repartition]
        steps += [self.add_column, self.drop_column, self.rename_column, self.promote_column]
        for number in range(rounds):
            if number > 0:
                yield self.change_format()
            yield from (step() for step in self.rng.sample(steps, len(steps)))
