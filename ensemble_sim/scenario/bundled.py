"""The scenarios that ship with the package."""

from pathlib import Path

from ensemble_sim.core.errors import InputError

_PACKAGE = Path(__file__).parents[1]
# A wheel holds them inside the package; a checkout keeps them beside it.
_FOLDER = _PACKAGE / "bundled" if (_PACKAGE / "bundled").is_dir() else _PACKAGE.parent / "scenarios"


def bundled() -> dict[str, Path]:
    return {path.stem: path for path in sorted(_FOLDER.glob("*.toml"))}


def description(path: Path) -> str:
    """A bundled scenario's first line says what it shows."""
    return path.read_text(encoding="utf-8").partition("\n")[0].removeprefix("# ")


def find_bundled(name: str) -> Path:
    if path := bundled().get(name.lower().removesuffix(".toml")):
        return path
    from ensemble_sim.model.catalog import suggest

    raise InputError(f'there is no bundled scenario "{name}"; {suggest(name, bundled())}')
