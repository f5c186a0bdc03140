"""Run scikit-learn's own examples as they are, with the module renamed, and under `soop.accel`.

    python -m benchmarks.sklearn_examples SDIST [--only PATTERN] [--ways renamed accel] [--timeout 300]

`SDIST` is the source distribution of the installed scikit-learn. Every example that imports one of the six mirrored
modules and downloads nothing is run in a new process, so the times include imports and plotting. They are
CPU seconds, which count every thread and so give soop no credit for using more cores.
"""

import argparse
import os
import re
import subprocess
import sys
import tarfile
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import report
from soop.lazy_imports import MIRRORED

WAYS = ("scikit-learn", "renamed", "accel")
_MODULE = "|".join(MIRRORED)
_DOTTED = re.compile(rf"\bsklearn(?=\.({_MODULE})\b(?!\._))")
_FROM_SKLEARN = re.compile(r"^( *)from sklearn import ([\w, ]+)$", re.MULTILINE)
_DOWNLOADS = re.compile(r"\bfetch_\w+\(|urlopen|urlretrieve")


def renamed(source: str) -> str:
    def split_import(line: re.Match[str]) -> str:
        names = [name.strip() for name in line[2].split(",")]
        return "\n".join(f"{line[1]}from {'soop' if name in MIRRORED else 'sklearn'} import {name}" for name in names)

    return _FROM_SKLEARN.sub(split_import, _DOTTED.sub("soop", source))


def examples(sdist: Path) -> Iterator[tuple[str, str]]:
    with tarfile.open(sdist) as archive:
        for member in archive:
            if (found := re.fullmatch(r"[^/]+/examples/(.*\.py)", member.name)) and (
                file := archive.extractfile(member)
            ):
                source = file.read().decode()
                imports = "\n".join(re.findall(r"^ *(?:from|import) sklearn.*", source, re.MULTILINE))
                if "soop" in renamed(imports) and not _DOWNLOADS.search(source):
                    yield found[1], source


def _children_seconds() -> float:
    return os.times().children_user + os.times().children_system


def run(source: str, way: str, timeout: float) -> float | str:
    """Return the CPU seconds that the example took, or the last line of its error."""
    with TemporaryDirectory() as folder:
        Path(folder, "example.py").write_text(renamed(source) if way == "renamed" else source, "utf-8")
        command = [sys.executable, *(["-m", "soop.accel"] if way == "accel" else []), "example.py"]
        environment, start = os.environ | {"MPLBACKEND": "agg"}, _children_seconds()
        try:
            result = subprocess.run(
                command, cwd=folder, env=environment, capture_output=True, text=True, timeout=timeout
            )
        except subprocess.TimeoutExpired:
            return f"over {timeout:g} s"
        if result.returncode:
            return "".join(re.findall(r"^[\w.]*(?:Error|Exception)\b.*", result.stderr, re.MULTILINE)[-1:]) or "failed"
        return _children_seconds() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sdist", type=Path)
    parser.add_argument("--only", default="", metavar="PATTERN")
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=WAYS)
    parser.add_argument("--timeout", type=float, default=300, metavar="SECONDS")
    options = parser.parse_args()
    print("\n".join(report.heading("Example", *options.ways)))
    results = []
    for name, source in sorted(examples(options.sdist)):
        if re.search(options.only, name):
            results.append([run(source, way, options.timeout) for way in options.ways])
            cells = [cell[:200] if isinstance(cell, str) else f"{cell:.1f} s" for cell in results[-1]]
            print(report.row(name, *cells), flush=True)
    counts = [sum(isinstance(cell, float) for cell in column) for column in zip(*results, strict=True)]
    print(report.row(f"Ran, of {len(results)}", *map(str, counts)))
    sys.exit(any(count < len(results) for count in counts))


if __name__ == "__main__":
    main()
