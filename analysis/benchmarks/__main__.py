"""Run the benchmarks on one thread, and print each figure beside its target."""

import argparse
import importlib
import inspect
import os
import pkgutil
import platform
import re
import sys
from pathlib import Path

from analysis.benchmarks.harness import ONE_THREAD


def processor() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    if not cpuinfo.exists():
        return platform.processor()
    text = cpuinfo.read_text()
    name = re.search(r"model name\s*: (.*)", text)
    vectors = [flag for flag in ("avx2", "avx512f") if flag in text]
    return f"{name[1] if name else platform.machine()} ({', '.join(vectors)})"


def main() -> int:
    modules = pkgutil.iter_modules([str(Path(__file__).parent)])
    names = [m.name.removeprefix("bench_") for m in modules if m.name.startswith("bench_")]
    parser = argparse.ArgumentParser(prog="python -m analysis.benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(names)}; all by default")
    parser.add_argument("--data", type=Path, help="the folder with era5_uk/ and the other sets")
    parser.add_argument("--release", type=Path, help="an earlier release's source, to run beside")
    options = parser.parse_args()
    if options.release and not (options.release / "ensemble_sim").is_dir():
        parser.error(f"--release: {options.release} has no folder ensemble_sim")
    if unknown := set(options.names) - set(names):
        parser.error(f"no benchmark named {', '.join(sorted(unknown))}")
    os.environ.update(dict.fromkeys(ONE_THREAD, "1"))  # before NumPy loads

    print(f"{processor()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    missed = 0
    for name in options.names or names:
        print(f"\n### {name}\n\n| Figure | Measured | Target | Note |\n|---|---|---|---|")
        measure = importlib.import_module(f"{__package__}.bench_{name}").measure
        compares = "release" in inspect.signature(measure).parameters
        for found in measure(options.data, options.release) if compares else measure(options.data):
            missed += not found.met
            target = found.target + ("" if found.met else " **missed**")
            value = f"{found.value:,.0f}" if abs(found.value) >= 1000 else f"{found.value:.3g}"
            measured = f"{value} {found.unit}".strip()
            print(f"| {found.name} | {measured} | {target} | {found.note} |", flush=True)
    print(f"\n{missed} targets missed")
    return int(missed > 0)


if __name__ == "__main__":
    sys.exit(main())
