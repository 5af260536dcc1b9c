"""The ensemble-sim command. Heavy modules load inside the commands, so that help is quick."""

import atexit
import gc
import io
import re
import sys
import warnings
from pathlib import Path
from typing import Annotated

import typer

from ensemble_sim import __version__
from ensemble_sim.core.errors import InputError
from ensemble_sim.core.files import OwnFiles, numbered

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
Assignments = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a key; repeat for more."),
]
_FAILED_TRIALS, _BAD_INPUT, _INTERRUPTED = 1, 2, 130


def _print_version(asked: bool) -> None:
    if asked:
        print(f"ensemble-sim {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Simulate wireless sensor ensembles. Start with: ensemble-sim run terrain"""


@app.command()
def run(
    scenario: Annotated[str, typer.Argument(help="A TOML file, or a name from `list`.")],
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Output folder; results/NAME if unset.")
    ] = None,
    assignments: Assignments = None,
    workers: Annotated[
        int | None, typer.Option(metavar="N", help="Local processes; every core on a long run.")
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler.")
    ] = None,
    figures: Annotated[bool, typer.Option(help="Draw the figures.")] = True,
) -> None:
    """Run a scenario, or resume it, and write its tables and figures."""
    from ensemble_sim.scenario.files import load, parse_assignment

    study = load(scenario).replace(dict(map(parse_assignment, assignments or [])))

    from rich.console import Console

    from ensemble_sim.study.execution.progress import say
    from ensemble_sim.study.results import report
    from ensemble_sim.study.run import run as run_study
    from ensemble_sim.study.storage.folder import FolderTakenError

    first = out or Path("results", Path(scenario).stem)
    for folder in numbered(first):
        try:
            results = run_study(
                study,
                out=folder,
                workers=workers,
                scheduler=scheduler,
                progress=True,
                figures=figures,
            )
            break
        except KeyboardInterrupt:
            say("Stopped. Finished trials are kept; the same command resumes.")
            raise typer.Exit(_INTERRUPTED) from None
        except FolderTakenError as taken:
            if out:
                raise InputError(f"{taken} with --out") from None
            if folder == first:
                say(f"{taken.reason}. This run gets a folder of its own.")
    receipt = f"Ran {results.computed:,} new trials. Results are in {folder}"
    if ends_with_answer := not results.designs.empty:
        print(receipt)
    report.print_to(Console(width=None if sys.stdout.isatty() else 200), results)
    if not ends_with_answer:
        print(receipt)
    if problems := report.problems(results):
        say("\n".join(problems))
        raise typer.Exit(_FAILED_TRIALS)


@app.command("list")
def list_bundled() -> None:
    """Name the bundled scenarios."""
    from ensemble_sim.scenario.bundled import bundled, description

    width = max(map(len, bundled()))
    for name, path in bundled().items():
        print(f"{name:{width}}  {description(path)}")


@app.command()
def init(name: Annotated[str, typer.Argument(help="A name from `list`.")]) -> None:
    """Copy a bundled scenario here, to edit."""
    from ensemble_sim.scenario.bundled import find_bundled

    source = find_bundled(name)
    try:
        with open(source.name, "xb") as copy:
            copy.write(source.read_bytes())
    except FileExistsError:
        raise InputError(f"{source.name} is already here; rename or remove it first") from None
    print(f"Wrote {source.name}. Run it with: ensemble-sim run {source.name}")


@app.command()
def inspect(
    file: Annotated[str, typer.Argument(help="A file of readings, a folder or a pattern.")],
    assignments: Assignments = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The figure; NAME-overview.png if unset.")
    ] = None,
) -> None:
    """Say what is read from a field's file, and draw it. --set takes the keys of a file field."""
    from ensemble_sim.readers.read import read_field
    from ensemble_sim.scenario.files import parse_assignment
    from ensemble_sim.study.results.figures.canvas import Canvas
    from ensemble_sim.study.results.figures.overview import overview

    keys = {
        key.removeprefix("field."): value for key, value in map(parse_assignment, assignments or [])
    }
    field = read_field(file, **keys)
    for heading, fact in field.describe().items():
        print(f"{heading:10} {fact}")
    print(*field.remarks, sep="\n")
    if out and out.suffix.lower() not in (".png", ".pdf", ".svg"):
        raise InputError(f"--out: {out} must end in .png, .pdf or .svg")
    canvas = Canvas()
    with canvas.drawing() as figure:
        overview(canvas, field)
    if out:
        figure.savefig(out)
    else:
        stem = re.sub(r"[*?\[\]]", "", Path(file.rpartition(":")[2]).stem)  # it may be a pattern
        name = f"{stem or 'field'}-overview.png"
        out = OwnFiles(Path()).write(name, figure.savefig)
    print(f"Drawn in {out}")


def main() -> None:
    """Run the command, and turn bad input into a message of one line."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A legacy terminal's encoding may lack a character of a unit or of a scheme's name.
        sys.stdout.reconfigure(errors="backslashreplace")
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
    # Importing the libraries makes many objects and no garbage. Searching those for garbage would
    # take a tenth of a short run, so collections are made rare, and the last one is skipped.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    try:
        app(prog_name="ensemble-sim")
    except (InputError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(_BAD_INPUT)
