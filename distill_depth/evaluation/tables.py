"""Results as rows of text, the same for the terminal and the HTML report."""

from collections.abc import Mapping, Sequence
from typing import Any

Cells = list[list[str]]
"""The headings, then the cells."""

HEADINGS = {
    "delta1": "delta1",
    "delta2": "delta2",
    "delta3": "delta3",
    "abs_rel": "AbsRel",
    "sq_rel": "SqRel",
    "rmse": "RMSE",
    "rmse_log": "RMSE log",
    "log10": "log10",
    "silog": "SILog",
    "mae": "MAE",
    "edge_contrast": "edge contrast",
    "boundary_f1": "boundary F1",
}
MAIN_METRICS = ("delta1", "abs_rel", "rmse")

Result = Mapping[str, Any]


def scope(result: Result) -> str:
    return (
        f"{result['data']}, split {result['split']}, protocol {result['protocol']}, "
        f"{result['images']} frame{'s' if result['images'] != 1 else ''}"
    )


def pair(gain: Result) -> str:
    return " against ".join(filter(None, (gain["student"], gain["control"])))


def metric_rows(result: Result) -> Cells:
    return [list(HEADINGS.values()), _cells(result, list(HEADINGS))]


def band_rows(result: Result) -> Cells:
    rows = [["distance", "pixels", "frames", *_headings(MAIN_METRICS), "too far by"]]
    for band in result["bands"]:
        rows.append(
            [
                _span(band),
                f"{band['share']:.1%}",
                str(band["images"]),
                *_cells(band),
                f"{band['bias']:+.0%}",
            ]
        )
    return rows


def part_rows(result: Result) -> Cells:
    keys = ("data", "split", "protocol", "images")
    return [
        ["data", "split", "protocol", "frames", *_headings(MAIN_METRICS)],
        *([*(str(part[key]) for key in keys), *_cells(part)] for part in result["parts"]),
    ]


def run_rows(
    runs: Sequence[Result], metrics: Sequence[str] = (*MAIN_METRICS, *list(HEADINGS)[-2:])
) -> Cells:
    return [
        ["run", *_headings(metrics), "M params", "GMAC", "ms"],
        *(
            [
                run["name"],
                *_cells(run, metrics),
                f"{run['parameters'] / 1e6:.2f}" if run["parameters"] else "-",
                f"{run['macs'] / 1e9:.3f}" if run["macs"] else "-",
                f"{run['latency_ms']:.1f}",
            ]
            for run in runs
        ),
    ]


def run_band_rows(runs: Sequence[Result]) -> Cells:
    return [
        ["run", *map(_span, runs[0]["bands"])],
        ["share of pixels", *(f"{band['share']:.1%}" for band in runs[0]["bands"])],
        *(
            [
                run["name"],
                *(f"{band['abs_rel']:.3f} ({band['bias']:+.0%})" for band in run["bands"]),
            ]
            for run in runs
        ),
    ]


def dangers(result: Result) -> list[str]:
    """What a robot that acts on this depth would meet."""
    lines = []
    if stops := result["stops"]:
        lines.append(
            f"Stopping at {stops['at']:g} m: it misses {stops['missed']} of the {stops['needed']} "
            f"frames that need a stop, and stops in {stops['false']} of the other {stops['clear']}."
        )
    if "coverage" in result:
        lines.append(f"Its 90% interval holds {result['coverage']:.1%} of the true depths.")
    return lines


def comparison_notes(runs: Sequence[Result]) -> list[str]:
    """Each note once, with the runs that it is about unless that is all of them."""
    about: dict[str, list[str]] = {}
    for run in runs:
        for note in run["notes"]:
            about.setdefault(note, []).append(run["name"])
    return [
        note if len(names) == len(runs) else f"{', '.join(names)}: {note}"
        for note, names in about.items()
    ]


def _span(band: Result) -> str:
    return f"{band['near']:g}-{band['far']:g} m" if band["far"] else f"from {band['near']:g} m"


def _headings(metrics: Sequence[str]) -> list[str]:
    return [HEADINGS[metric] for metric in metrics]


def _cells(result: Result, metrics: Sequence[str] = MAIN_METRICS) -> list[str]:
    return [
        f"{result[metric]:.{2 if metric == 'silog' else 3}f}" if metric in result else "-"
        for metric in metrics
    ]
