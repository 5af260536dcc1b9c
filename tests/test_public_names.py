"""What an editor, a type checker and `help` show of the public names."""

import os
import subprocess
import sys
from pathlib import Path

import ensemble_sim as es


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
