"""Results as Markdown."""

from collections.abc import Sequence

from benchmarks import imports
from benchmarks.results import Cost, Results, Row, Section


def number(value: float) -> str:
    """At least three significant digits."""
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}".rstrip(".")


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    rule = ["---"] + ["---:"] * (len(header) - 1)
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [header, rule, *rows])


def _target(row: Row) -> str:
    if not row.target:
        return ""
    target = {
        "ratio": f"{row.target:g}x",
        "absolute": f"{row.target:g}%",
        "at most": f"at most {row.target:g}",
        "extra ms": f"{row.baseline} + {row.target:g} ms",
    }[row.target_kind]
    if row.achieved is None:
        return target
    if row.target_kind == "extra ms":
        return f"{target} {'met' if row.achieved <= row.target else '**missed**'} ({row.achieved:+.2f})"
    met = row.achieved <= row.target if row.target_kind == "at most" else row.achieved >= row.target
    return f"{target} {'met' if met else '**missed**'}"


def _speed_row(row: Row) -> list[str]:
    return [
        f"{row.workload}, {row.unit}",
        *(number(cell.rate) if cell.rate else cell.missing for cell in row.cells.values()),
        f"**{row.ratio:.2f}x**" if row.ratio else "",
        _target(row),
        f"{row.limit:,g}" if row.limit else "",
    ]


def _speed(section: Section) -> list[str]:
    names = [f"{name} {section.versions.get(name, '')}".strip() for name in section.rows[0].cells]
    header = ["Workload", *names, "Against the best peer", "Target", "Limit"]
    notes = [
        f"- {name} on {row.workload}: {cell.note}"
        for row in section.rows
        for name, cell in row.cells.items()
        if cell.note
    ]
    notes += [f"- {row.workload}: {row.description}" for row in section.rows if row.target_kind == "absolute"]
    notes += [f"- No limit for {row.workload}: {row.limit_note}" for row in section.rows if row.limit_note]
    limits = any(row.limit for row in section.rows)
    where = f"on {section.reference} and the reference footage" if section.reference else "timed in the same run"
    return [
        _table(header, [_speed_row(row) for row in section.rows]),
        f"The limit is a C program that only decodes, {where}." * limits,
        "\n".join(notes),
    ]


def _cost_row(cost: Cost, gpu: bool) -> list[str]:
    name = f"{cost.workload}: {cost.description}"
    if cost.error:
        return [name, "failed", *[""] * (4 + gpu)]
    seconds = cost.start_seconds, cost.first_seconds, cost.warm_seconds
    sizes = [cost.host_bytes, cost.gpu_bytes] if gpu else [cost.host_bytes]
    return [name, *map(number, seconds), f"{number(cost.warm_rate)} {cost.unit}", *(f"{n / 1e6:,.0f}" for n in sizes)]


def _costs(section: Section) -> list[str]:
    gpu = section.device == "cuda"
    header = ["mediaio in a new process", "Start, s", "First run, s", "Second run, s", "Rate", "Host, MB"]
    return [
        _table(header + ["GPU, MB"] * gpu, [_cost_row(cost, gpu) for cost in section.costs]),
        f"The start is the import{' and the CUDA context' * gpu}. The rate is the second run's. "
        "Memory is the first run's peak above the level after the start, with the frames that it returns.",
        "\n".join(f"- {cost.workload}: {cost.error}" for cost in section.costs if cost.error),
    ]


def _imports(results: Results) -> list[str]:
    def target(statement: str, seconds: float) -> str:
        limit = imports.TARGETS.get(statement)
        return f"{limit * 1e3:g} {'met' if seconds < limit else '**missed**'}" if limit else ""

    rows = [[f"`{each}`", number(seconds * 1e3), target(each, seconds)] for each, seconds in results.imports.items()]
    return [
        "## Importing",
        _table(["In a new process, after NumPy", "ms", "Target"], rows),
        f"Medians of {results.repeats} after a warm-up. mediaio loads FFmpeg when a name first needs it.",
    ]


def markdown(results: Results) -> str:
    """Every table, with what a reader needs to judge it."""
    parts = [f"{results.machine}. Footage: {results.footage}."]
    if any(section.rows for section in results.sections):
        parts[0] += f" Rates beside the peers are medians of {results.repeats} after a warm-up."
    for section in results.sections:
        parts.append(f"## {section.title}")
        parts += _speed(section) if section.rows else []
        parts += _costs(section) if section.costs else []
    parts += _imports(results) if results.imports else []
    return "\n\n".join(filter(None, parts)) + "\n"
