"""Reads, writes and manages one table."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping

from gale import _checks
from gale._checks import Bytes
from gale._host import Err, call, to_error
from gale._host import tables as host
from gale.errors import AlreadyExistsError, Error
from gale.tables import _mutations
from gale.tables._mutations import AppendValue, Increment, Mutation
from gale.tables._rows import Row, RowRange, row_from_host, spans
from gale.tables._schema import Family, Group, Rule, family_from_host, family_to_host, group_to_host, rule_to_host
from gale.tables.filters import Filter

_Mutations = Mutation | Iterable[Mutation]


class MutationsError(Error):
    """Some rows were not changed. The others were."""

    def __init__(self, failures: dict[int, Error]) -> None:
        super().__init__(f"{len(failures)} of the rows failed, the first because {next(iter(failures.values()))}")
        #: By their places in the call.
        self.failures = failures


class Table:
    def __init__(self, name: str) -> None:
        self.name = _checks.text(name)

    def read_row(self, row_key: Bytes, row_filter: Filter | None = None) -> Row | None:
        return next(self.read_rows(row_keys=[row_key], row_filter=row_filter), None)

    def read_rows(
        self,
        *,
        row_keys: Iterable[Bytes] | None = None,
        row_ranges: Iterable[RowRange] | None = None,
        prefix: Bytes | None = None,
        row_filter: Filter | None = None,
        reverse: bool = False,
        limit: int | None = None,
        after: Bytes | None = None,
    ) -> Iterator[Row]:
        """Each of the first three adds rows, and with none it reads the whole table, about 1 MiB at a time.

        `after` is the last key of an earlier page.
        """
        place = None if after is None else _checks.binary(after) + (b"" if reverse else b"\0")
        rows_max = None if limit is None else _checks.unsigned(limit, 64)
        query = host.Query(spans(row_keys, row_ranges, prefix), steps_of(row_filter), bool(reverse), rows_max, place)
        while query.ranges and query.rows_max != 0:
            page = call(host.read, self.name, query)
            yield from map(row_from_host, page.rows)
            if page.next is None:
                return
            query.place, query.rows_max = page.next, query.rows_max and query.rows_max - len(page.rows)

    def mutate_row(self, row_key: Bytes, mutations: _Mutations) -> None:
        """They apply in order, and all or none."""
        for failure in self._write([(row_key, mutations)]).values():
            raise failure

    def bulk_mutate_rows(self, entries: Iterable[tuple[Bytes, _Mutations]]) -> None:
        """Each row's change is atomic, and one that fails does not stop the others."""
        if failures := self._write(entries):
            raise MutationsError(failures)

    def check_and_mutate_row(
        self, row_key: Bytes, predicate: Filter | None, *, then: _Mutations = (), otherwise: _Mutations = ()
    ) -> bool:
        """Applies one or the other, by whether the predicate passes any cell of the row, and says which."""
        branches = _mutations.to_host(then), _mutations.to_host(otherwise)
        return call(host.write_if, self.name, _checks.binary(row_key), steps_of(predicate), *branches)

    def read_modify_write_row(self, row_key: Bytes, *rules: Increment | AppendValue) -> Row:
        """Gives the new version of each column."""
        return row_from_host(call(host.modify, self.name, _checks.binary(row_key), [rule._to_host() for rule in rules]))

    def delete_rows(self, rows: RowRange) -> None:
        """It is not atomic. After an error, calling it again finishes the work."""
        call(host.delete_rows, self.name, rows._to_host())

    def sample_row_keys(self) -> list[tuple[bytes | None, int]]:
        """Keys that divide the table into parts of about one size, with the bytes before each. `None` is its end."""
        return [(sample.key, sample.offset_bytes) for sample in call(host.samples, self.name)]

    def create(
        self,
        families: Mapping[str, Family],
        *,
        exist_ok: bool = False,
        microseconds: bool = False,
        split_keys: Iterable[Bytes] = (),
    ) -> None:
        """Without `microseconds`, timestamps are rounded down to milliseconds."""
        schema = host.Schema([family_to_host(*each) for each in families.items()], bool(microseconds))
        try:
            call(host.create, self.name, schema, [_checks.binary(key) for key in split_keys])
        except AlreadyExistsError:
            if not exist_ok:
                raise

    def families(self) -> dict[str, Family]:
        return {family.name: family_from_host(family) for family in call(host.describe, self.name).families}

    def add_family(self, name: str, family: Family) -> None:
        self._alter(host.Alteration_AddFamily(family_to_host(name, family)))

    def set_rule(self, family: str, rule: Rule | None) -> None:
        self._alter(host.Alteration_SetRule((_checks.text(family), rule_to_host(rule))))

    def set_group(self, family: str, group: Group) -> None:
        self._alter(host.Alteration_SetGroup((_checks.text(family), group_to_host(group))))

    def drop_family(self, name: str) -> None:
        self._alter(host.Alteration_DropFamily(_checks.text(name)))

    def delete_table(self) -> None:
        """With all its rows, for good."""
        call(host.delete, self.name)

    def _alter(self, alteration: host.Alteration) -> None:
        call(host.alter, self.name, [alteration])

    def _write(self, entries: Iterable[tuple[Bytes, _Mutations]]) -> dict[int, Error]:
        changes = [host.Change(_checks.binary(key), _mutations.to_host(mutations)) for key, mutations in entries]
        _checks.call_size(sum(len(change.key) + _mutations.size_bytes(change.mutations) for change in changes))
        outcomes = enumerate(call(host.write, self.name, changes))
        return {place: to_error(outcome.value) for place, outcome in outcomes if isinstance(outcome, Err)}


def table_names() -> list[str]:
    return call(host.names)


def steps_of(row_filter: Filter | None) -> list[host.FilterStep]:
    return [] if row_filter is None else row_filter._steps()
