"""What a run found, and its JSON form."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import median

from benchmarks.libraries import MEDIAIO
from benchmarks.workloads import TargetKind


@dataclass
class Cell:
    """One library on one workload."""

    rates: list[float] = field(default_factory=list)  # one for each repeat
    missing: str = ""  # why there are none, in a word or two
    note: str = ""

    @property
    def rate(self) -> float | None:
        """The median."""
        return median(self.rates) if self.rates else None

    def add_note(self, note: str) -> None:
        """Keeps the notes that it has."""
        self.note = f"{self.note}; {note}" if self.note else note


@dataclass
class Row:
    """Every library on one workload."""

    workload: str
    description: str
    unit: str
    target: float | None
    limit: float | None
    cells: dict[str, Cell]
    target_kind: TargetKind = "ratio"
    baseline: str = ""  # the peer that a target in extra milliseconds refers to
    limit_note: str = ""  # why the limit could not be measured

    @property
    def ratio(self) -> float | None:
        """mediaio's rate over the best peer's."""
        rates = {name: cell.rate for name, cell in self.cells.items() if cell.rate}
        ours = rates.pop(MEDIAIO.name, None)
        return ours / max(rates.values()) if ours and rates else None

    @property
    def achieved(self) -> float | None:
        """The figure that is held against the target."""
        if self.target_kind == "ratio":
            return self.ratio
        ours, theirs = (self.cells.get(name, Cell()).rate for name in (MEDIAIO.name, self.baseline))
        if self.target_kind in ("absolute", "at most"):
            return ours
        return 1e3 / ours - 1e3 / theirs if ours and theirs else None


@dataclass
class Cost:
    """mediaio on one workload, in a new process."""

    workload: str
    description: str
    unit: str
    start_seconds: float = 0  # importing, and creating the CUDA context
    first_seconds: float = 0
    warm_seconds: float = 0
    warm_rate: float = 0
    host_bytes: int = 0  # the first run's peak, above the level after the start
    gpu_bytes: int = 0
    error: str = ""


@dataclass
class Section:
    """One table's results."""

    title: str
    device: str
    reference: str
    versions: dict[str, str] = field(default_factory=dict)
    rows: list[Row] = field(default_factory=list)
    costs: list[Cost] = field(default_factory=list)


@dataclass
class Results:
    """A whole run."""

    machine: str
    footage: str
    repeats: int
    sections: list[Section] = field(default_factory=list)
    imports: dict[str, float] = field(default_factory=dict)  # the seconds that each statement adds to NumPy's import

    def save(self, path: Path) -> None:
        """Write JSON."""
        path.write_text(json.dumps(asdict(self), indent=1) + "\n")

    @classmethod
    def load(cls, path: Path) -> "Results":
        """Read what `save` wrote."""
        saved = json.loads(path.read_text())
        for section in saved["sections"]:
            for row in section["rows"]:
                row["cells"] = {name: Cell(**cell) for name, cell in row["cells"].items()}
            section["rows"] = [Row(**row) for row in section["rows"]]
            section["costs"] = [Cost(**cost) for cost in section["costs"]]
        saved["sections"] = [Section(**section) for section in saved["sections"]]
        return cls(**saved)
