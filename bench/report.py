"""The benchmark's figures as tables and as a plot."""

from math import log10
from statistics import geometric_mean, median

# One job's runs, by program.
Runs = dict[str, list[dict[str, float]]]

COLOURS = {"loop": "#777777", "timely": "#2e9e5b", "renoir": "#9467bd", "flink": "#d9730d"}


def middle(runs: Runs, program: str, figure: str = "seconds") -> float:
    return median(run[figure] for run in runs[program])


def ratio(runs: Runs, program: str, to: str, figure: str = "seconds") -> float:
    return middle(runs, program, figure) / middle(runs, to, figure)


def described(runs: Runs, program: str) -> str:
    if program not in runs:
        return ""
    times = [run["seconds"] for run in runs[program]]
    cost = f"{middle(runs, program, 'cpu_seconds'):.1f} s, {middle(runs, program, 'megabytes'):.0f} MB"
    return f"{median(times):.2f} ({min(times):.2f}–{max(times):.2f}); {cost}"


def table(head: list[str], rows: list[list[str]]) -> str:
    return "".join(f"| {' | '.join(cells)} |\n" for cells in [head, ["---"] * len(head), *rows]) if rows else ""


def markdown(results: dict[str, Runs], heaps: dict[str, int]) -> str:
    def having(program: str) -> dict[str, Runs]:
        return {job: runs for job, runs in results.items() if program in runs}

    loop = [
        [job, described(runs, "tejo"), described(runs, "loop"), f"{ratio(runs, 'tejo', 'loop'):.2f}"]
        for job, runs in results.items()
    ]
    flink = [
        [
            job,
            "on" if mode else "off",
            described(runs, "tejo" + mode),
            described(runs, "flink" + mode),
            f"{heaps[job]} MB",
        ]
        + [f"{ratio(runs, 'flink' + mode, 'tejo' + mode, figure):.1f}" for figure in ("seconds", "megabytes")]
        for job, runs in having("flink").items()
        for mode in ("", "+checkpoints")
    ]
    peers, shared = ("timely", "renoir"), having("timely")
    rust = [
        [job, *(described(runs, peer) for peer in peers), *(f"{ratio(runs, peer, 'tejo'):.2f}" for peer in peers)]
        for job, runs in shared.items()
    ]
    if shared:
        rust.append(
            [
                "Geometric mean",
                "",
                "",
                *(f"{geometric_mean(ratio(runs, peer, 'tejo') for runs in shared.values()):.2f}" for peer in peers),
            ]
        )
    changes = {
        "tejo/1-core": "on one core",
        "tejo/tenth": "on a tenth of the input",
        "tejo/skewed": "with half of all records of one key",
    }
    scaling = [
        [f"{job} {change}", described(runs, program), f"{ratio(runs, program, 'tejo'):.2f}"]
        for program, change in changes.items()
        for job, runs in having(program).items()
    ]
    return "\n".join(
        [
            table(["Job", "Tejo", "The loop", "Tejo's time ÷ the loop's"], loop),
            table(
                ["Job", "Checkpoints", "Tejo", "Flink", "Its heap", "Flink's time ÷ Tejo's", "Flink's memory ÷ Tejo's"],
                flink,
            ),
            table(["Job", "timely", "renoir", "timely's time ÷ Tejo's", "renoir's time ÷ Tejo's"], rust),
            table(["Tejo", "", "Time ÷ that of the job as it is"], scaling),
        ]
    )


def plot(results: dict[str, Runs]) -> str:
    """Each peer's time as a multiple of Tejo's, on a logarithmic axis."""

    def across(multiple: float) -> str:
        return f"{260 + 300 * log10(multiple):.0f}"

    bottom = 50 + 24 * len(results)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 760 {bottom + 50}" font-family="sans-serif" font-size="14">'
    ]
    parts.append('<rect width="100%" height="100%" fill="white"/>')
    for tick in (0.5, 1, 2, 5, 10, 20):
        parts.append(f'<path d="M{across(tick)} 36V{bottom}" stroke="{"#1f83b4" if tick == 1 else "#dddddd"}"/>')
        parts.append(
            f'<text x="{across(tick)}" y="{bottom + 18}" text-anchor="middle">{"Tejo" if tick == 1 else f"{tick} ×"}</text>'
        )
    parts += [
        f'<text x="{170 + 100 * at}" y="22" fill="{colour}">● {peer}</text>'
        for at, (peer, colour) in enumerate(COLOURS.items())
    ]
    for row, (job, runs) in enumerate(results.items()):
        parts.append(f'<text x="20" y="{60 + 24 * row}">{job}</text>')
        dots = [(ratio(runs, peer, "tejo"), colour) for peer, colour in COLOURS.items() if peer in runs]
        parts += [
            f'<circle cx="{across(multiple)}" cy="{55 + 24 * row}" r="6" fill="{colour}" opacity=".85"/>'
            for multiple, colour in dots
        ]
    parts.append(
        f'<text x="380" y="{bottom + 42}" text-anchor="middle">Wall time as a multiple of Tejo’s. Further right is slower.</text></svg>\n'
    )
    return "\n".join(parts)
