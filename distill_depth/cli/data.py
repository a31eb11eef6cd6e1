"""`distill-depth data ...`"""

import itertools
import json
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import distill_depth as dd
from distill_depth.cli.shared import AsJson, DepthScale, call
from distill_depth.errors import UserError

app = typer.Typer(
    help="Check, prepare or download data, and look after the cache.",
    no_args_is_help=True,
    rich_markup_mode=None,
)

Out = Annotated[Path, Option(metavar="DIR", help="The folder to write.")]

_PROBLEMS_SHOWN = 200


@app.command()
def check(
    data: Annotated[str, Argument(help="A data set's folder or file, or 'synthetic'.")],
    depth_scale: DepthScale = None,
    sheet: Annotated[
        Path | None, Option(help="The contact sheet. Default: data-check.jpg.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Read every frame, describe the data and list all its problems."""
    from distill_depth.io.outputs import is_marked

    names = (Path(f"data-check-{n}.jpg" if n > 1 else "data-check.jpg") for n in itertools.count(1))
    sheet = sheet or next(name for name in names if not name.exists() or is_marked(name))
    try:
        report = dd.check_data(data, depth_scale, sheet)
    except UserError as refusal:
        if as_json:
            print(json.dumps({"data": data, "problems": [str(refusal)]}))
        raise
    print(json.dumps(report) if as_json else _describe(report))
    if problems := report["problems"]:
        lines = [f"{data} has {len(problems)} problem{'s' * (len(problems) > 1)}:"]
        lines += [f"- {problem}" for problem in problems[:_PROBLEMS_SHOWN]]
        if len(problems) > _PROBLEMS_SHOWN:
            lines.append("--json lists the rest.")
        raise UserError("\n".join(lines))


@app.command()
def prepare(
    source: Annotated[Path, Argument(help="A bag, a Stray Scanner folder or NYU raw dumps.")],
    out: Out,
    fps: Annotated[
        float | None, Option(help="The most frames to keep a second. Default: 10, or for NYU 2.")
    ] = None,
    colour_topic: Annotated[str | None, Option(help="Of a bag that has several.")] = None,
    depth_topic: Annotated[str | None, Option(help="Of a bag that has several.")] = None,
    depth_scale: DepthScale = None,
    fill: Annotated[bool, Option(help="Fill NYU's holes by Levin's method.")] = True,
    test_scenes: Annotated[
        Path | None,
        Option(help="NYU's labelled set, or a .txt of scenes, to keep out of training."),
    ] = None,
) -> None:
    """Make a data set of a recording. Run it again to continue."""
    result = call(dd.prepare_data, locals())
    counts = ", ".join(f"{count} {split}" for split, count in result["splits"].items())
    done = f" ({result['already_done']} were done already)" * bool(result["already_done"])
    print(f"{out}: {counts} frames{done}.")
    if result["faulty"]:
        print(f"Faulty frames skipped: {len(result['faulty'])}")


@app.command()
def download(
    name: Annotated[str, Argument(help="nyu: the labelled file (3 GB) and its split.")],
    out: Out,
    mirror: Annotated[
        str | None, Option(metavar="URL", help="Another folder with the same files.")
    ] = None,
) -> None:
    """Fetch and verify a public data set. Run it again to continue."""
    print(f"Ready. Use it with --data {dd.download_data(name, out, mirror)}")


@app.command()
def cache(
    clear: Annotated[bool, Option("--clear", help="Delete what is cached.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show the cache's place and size, or clear it."""
    result = call(dd.data_cache, locals())
    print(f"{result['path']}: {result['bytes'] / 1e6:,.1f} MB{' cleared' * clear}")
    for kind, size in sorted(result["kinds"].items()):
        print(f"  {kind:<28}{size / 1e6:>12,.1f} MB")


def _describe(report: dict[str, Any]) -> str:
    marks = [f"layout {report['layout']}", f"protocol {report['protocol'] or 'full'}"]
    marks += ["model-labelled"] * report["model_labelled"]
    unit = "(relative inverse depth)" if report["relative"] else "m"
    lines = [f"{report['data']}: {', '.join(marks)}"]
    lines += [f"Depth is {each}." for each in report["units"]]
    lines += [f"The camera is {each}." for each in report["cameras"]]
    lines += [f"Left out: {count} {reason}." for reason, count in report["left_out"].items()]
    for name, split in report["splits"].items():
        counts = {"scenes": "scenes", "unreadable": "unreadable", "without_depth": "with no depth"}
        extras = "".join(f", {split[key]} {words}" for key, words in counts.items() if split[key])
        lines.append(f"\n{name}: {split['images']} frame{'s' * (split['images'] > 1)}{extras}")
        if split["sizes"]:
            camera = f"{split['fov']} degrees wide" if split["fov"] else "camera unknown"
            lines.append(f"  colour  {_sizes(split['sizes'])}; {camera}")
        if split["depth_median"]:
            lines.append(
                f"  depth   {_sizes(split['depth_sizes'])}; {split['depth_min']:g} to "
                f"{split['depth_max']:g} {unit}, median {split['depth_median']:g}; "
                f"{split['valid_fraction']:.1%} valid, {1 - split['valid_fraction']:.1%} holes"
            )
    verdicts = {
        "registered": "Depth is registered to colour.",
        "unregistered": "Depth is not registered to colour.",
        "unclear": "Too few edges agree to tell whether depth is registered to colour.",
    }
    lines.append(f"\n{verdicts[report['registration']]}")
    if "train" in report["splits"] and "val" not in report["splits"]:
        lines.append("Training will take its validation frames out of train.")
    if report["sheet"]:
        lines.append(f"Contact sheet: {report['sheet']}")
    return "\n".join(lines + ["No problems found."] * (not report["problems"]))


def _sizes(counts: dict[str, int]) -> str:
    common = [f"{size} ({count})" if len(counts) > 1 else size for size, count in counts.items()]
    return ", ".join(common[:3]) + (f" and {len(common) - 3} other sizes" if common[3:] else "")
