"""What an editor, a type checker and `help` show of the public names."""

import functools
import inspect
import os
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

import ensemble_sim as es


def members(owner):
    """The public methods and properties that the package defines for a class, by name."""
    ours = [base for base in owner.__mro__ if base.__module__.startswith("ensemble_sim")]
    kinds = (property, functools.cached_property, classmethod, type(members))
    found = {name for base in ours for name, one in vars(base).items() if isinstance(one, kinds)}
    return {name: getattr(owner, name) for name in found if not name.startswith("_")}


def section(text, *headings):
    """The text under a NumPy-style heading, or "" if there is none."""
    found = re.findall(rf"^(?:{'|'.join(headings)})\n-+\n(.*?)(?=^\w+\n-+$|\Z)", text, re.M | re.S)
    return "".join(found)


def faults(public, is_member=False):
    """What a docstring lacks. A property, or a method with no arguments, needs only some text."""
    if not (text := inspect.getdoc(public)):
        return ["a docstring"]
    arguments = []
    if inspect.isroutine(public) and callable(public):
        named = inspect.signature(public).parameters.values()
        arguments = [
            one.name for one in named if one.name != "self" and one.kind != one.VAR_KEYWORD
        ]
    if is_member and not arguments:
        return []
    headings = [line.split(" : ")[0] for line in section(text, "Parameters").splitlines()]
    described = {name.lstrip("*") for line in headings for name in line.split(", ")}
    lacks = [f"the parameter {name}" for name in arguments if name not in described]
    if inspect.isclass(public):
        if not issubclass(public, Exception) and not section(text, "Parameters", "Attributes"):
            lacks.append("its parameters or attributes")
    elif public.__annotations__["return"] is not None and not section(text, "Returns", "Yields"):
        lacks.append("what it returns")
    return lacks + ["an example"] * (">>>" not in section(text, "Examples"))


@pytest.mark.parametrize("name", es.__all__)
def test_every_public_name_and_method_is_documented(name):
    public = getattr(es, name)
    found = {name: faults(public)}
    if inspect.isclass(public):
        found |= {f"{name}.{key}": faults(one, True) for key, one in members(public).items()}
    assert not {key: lacks for key, lacks in found.items() if lacks}


def test_a_thin_docstring_is_noticed():
    def thin(slots, nodes) -> int:
        """One line.

        Parameters
        ----------
        slots : int
            Not the nodes
        """

    assert faults(thin) == ["the parameter nodes", "what it returns", "an example"]


def test_a_type_checker_sees_the_real_signatures(tmp_path):
    (tmp_path / "script.py").write_text(
        'import ensemble_sim as es\nes.run("blocks", workers=2)\nes.run("blocks", wrokers=2)\n'
        'es.read_field("a.csv", valid_range=[0, 9])\nes.read_field("a.csv", intervall=60)\n'
    )
    checked = subprocess.run(
        [sys.executable, "-m", "mypy", "--follow-imports=silent", "script.py"],
        cwd=tmp_path,
        env={**os.environ, "MYPYPATH": str(Path(es.__file__).parents[1])},
        capture_output=True,
        text=True,
    )
    assert 'script.py:3: error: Unexpected keyword argument "wrokers"' in checked.stdout
    assert 'script.py:5: error: Unexpected keyword argument "intervall"' in checked.stdout
    assert "Found 2 errors" in checked.stdout


def test_no_two_classes_share_a_name():
    sources = (path.read_text(encoding="utf-8") for path in Path(es.__file__).parent.rglob("*.py"))
    names = Counter(name for text in sources for name in re.findall(r"^class (\w+)", text, re.M))
    assert [name for name, count in names.items() if count > 1] == []
