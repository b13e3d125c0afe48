"""`nmc check`"""

from __future__ import annotations

from pathlib import Path

import click

from nmc.cli.options import PATH, limits, number
from nmc.errors import InputError


@click.command()
@click.argument("build", metavar="DIR", type=PATH)
@click.option("--baseline", type=PATH, metavar="REPORT.json", help="Fail if a headline metric is worse than here.")
@click.option("--max", "most", multiple=True, metavar="METRIC=VALUE", help="Fail above this value.")
@click.option("--min", "least", multiple=True, metavar="METRIC=VALUE", help="Fail below this value.")
@click.option("--tolerance", multiple=True, metavar="N%|METRIC=N%", help="How much worse will do.  [default: 1%]")
@click.option("--accept", is_flag=True, help="Make this build the baseline, if it keeps to --max and --min.")
@click.option("--junit", type=PATH, metavar="FILE", help="Write the result as JUnit XML.")
@click.option("--markdown", type=PATH, metavar="FILE", help="Append the result as Markdown.")
def command(
    build: Path,
    baseline: Path | None,
    most: tuple[str, ...],
    least: tuple[str, ...],
    tolerance: tuple[str, ...],
    accept: bool,
    junit: Path | None,
    markdown: Path | None,
) -> None:
    from nmc.build import verdict_files
    from nmc.build.baseline import accept_baseline
    from nmc.report.gate import TOLERANCE, check

    if accept and baseline is None:
        raise InputError("--accept needs --baseline, the file to write")
    verdict_files.claim(junit, markdown, baseline)
    try:
        if tolerance and baseline is None:
            raise InputError("a tolerance needs a --baseline; it does not loosen --max or --min")
        upper, lower, shares = limits(most, min), limits(least, max), dict(map(_share, tolerance))
        usual = shares.pop("", TOLERANCE)
        verdict = check(build, build if accept else baseline, max=upper, min=lower, tolerance=usual, tolerances=shares)
    except InputError as error:
        verdict_files.publish(error, junit, markdown)
        raise
    verdict_files.publish(verdict, junit, markdown)
    if accept and baseline and verdict.passed:
        accept_baseline(build, baseline)
        click.echo(f"{baseline} is the new baseline")
    else:
        click.echo(verdict)
        raise SystemExit(0 if verdict.passed else 1)


def _share(text: str) -> tuple[str, float]:
    metric, _, share = text.strip().rpartition("=")
    fault = f"the tolerance {text!r} is not a percentage, such as 5% or packets=5%"
    if not share.endswith("%") and number(share, fault):  # 5 might mean 5% or 500%
        raise InputError(fault)
    return metric.strip(), number(share.removesuffix("%"), fault) / 100
