"""``python -m soop.accel``: run a script or a module with its scikit-learn imports giving soop's estimators."""

import argparse
import atexit
import runpy
import sys
from pathlib import Path

from soop import accel


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m soop.accel", description="Run a scikit-learn program on soop, without changing it."
    )
    parser.add_argument("--report", action="store_true", help="at the end, print what was accelerated")
    parser.add_argument(
        "--package", action="append", default=[], metavar="NAME", help="also accelerate this installed package"
    )
    parser.add_argument("-m", dest="is_module", action="store_true", help="the program is a module, not a file")
    parser.add_argument("command", nargs=argparse.REMAINDER, metavar="PROGRAM ...", help="a script and its arguments")
    options = parser.parse_args()
    if not options.command:
        parser.error("name the script to run")
    program = options.command[0]
    if not options.is_module and not Path(program).exists():
        parser.error(f"{program} does not exist")
    accel.install([*options.package, program.partition(".")[0]] if options.is_module else options.package)
    if options.report:
        atexit.register(accel.report, sys.stderr)
    sys.argv = options.command
    if options.is_module:
        runpy.run_module(program, run_name="__main__", alter_sys=True)
    else:
        if not sys.flags.safe_path:
            sys.path[0] = str(Path(program).resolve().parent)  # as Python does for a script
        runpy.run_path(program, run_name="__main__")


if __name__ == "__main__":
    main()
