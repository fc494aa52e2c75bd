"""The tables that a Fourier transform reads, laid out in one block; see _kernels/jobs/fourier.h."""

from typing import NamedTuple

from samebits._core.dtypes import DType
from samebits._core.layout import Workspace, ceil_div
from samebits._core.schema import Fields, Struct, constants
from samebits._plans.work import fourier_graph as graph

HEADER = "jobs/fourier.h"
_ROOTS, _CHIRP, _PLACES, _MAX_TABLES, _REAL_SPAN = constants(
    HEADER, "kRoots", "kChirpRoots", "kPlaces", "kMaxTables", "kRealSpan"
)


class Table(NamedTuple):
    content: int
    entries: int
    columns: int
    order: int
    first: int = 0
    step: int = 0
    radices: tuple[int, ...] = ()


class Tables:
    """Each method adds what is missing, and returns offsets or the fields that hold them."""

    def __init__(self, dtype: DType) -> None:
        self._dtype, self._space = dtype, Workspace()
        self.offsets: dict[Table, int] = {}
        self.filters: dict[int, int] = {}  # by length; they are transforms, made after the rest

    @property
    def size(self) -> int:
        return self._space.size

    def _add(self, table: Table) -> int:
        if table not in self.offsets:
            entry_size = 4 if table.content == _PLACES else self._dtype.size
            self.offsets[table] = self._space.take(table.entries * entry_size)
        return self.offsets[table]

    def _roots(self, order: int, rows: range, columns: int, step: int = 1) -> int:
        return self._add(Table(_ROOTS, len(rows) * columns, columns, order, rows.start, step))

    def stages(self, section: int) -> Fields:
        radices, stages, done = graph.radices(section), [], 1
        for radix in radices:
            twiddles_at = self._roots(done * radix, range(1, radix), done)
            roots_at = self._roots(radix, range(1, 2), radix)
            stages.append(
                {"radix": radix, "done": done, "twiddles_at": twiddles_at, "roots_at": roots_at}
            )
            done *= radix
        places_at = self._add(Table(_PLACES, section + 1, 1, section, radices=radices))
        return {
            "length": section,
            "places_at": places_at,
            "stage_count": len(stages),
            "stages": stages,
        }

    def twist(self, done: int, section: int) -> Fields:
        bits = graph.twist_bits(done)
        highs = ceil_div(done, 1 << bits)
        return {
            "bits": bits,
            "highs": highs,
            "low_at": self._roots(done * section, range(section), 1 << bits),
            "high_at": self._roots(done * section, range(section), highs, 1 << bits),
        }

    def real_roots(self, half: int) -> Fields:
        count, row = half // 2 + 1, range(1, 2)
        return {
            "table_at": self._roots(2 * half, row, min(count, _REAL_SPAN)),
            "spans_at": self._roots(2 * half, row, ceil_div(count, _REAL_SPAN), _REAL_SPAN),
        }

    def chirp(self, length: int) -> int:
        return self._add(Table(_CHIRP, length, length, 2 * length))

    def filter(self, length: int) -> int:
        if length not in self.filters:
            self.filters[length] = self._space.take(graph.working_length(length) * self._dtype.size)
        return self.filters[length]

    def launches(self, force_exact: bool) -> list[tuple[Struct, int]]:
        """The parameters of the kernel that fills them, and how many entries it writes."""
        tables = [table._asdict() | {"at": at} for table, at in self.offsets.items()]
        parameters = Struct(HEADER, "Tables")(force_exact=force_exact)
        groups = (tables[k : k + _MAX_TABLES] for k in range(0, len(tables), _MAX_TABLES))
        return [
            (parameters(tables=group), sum(table["entries"] for table in group)) for group in groups
        ]
