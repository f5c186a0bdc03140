"""Redraws the pictures in this folder from the scripts in examples/: python docs/images/draw.py [NAME ...]"""

import io
import runpy
import sys
from pathlib import Path
from unittest.mock import patch

import matplotlib.pyplot as plt
from PIL import Image

HERE = Path(__file__).resolve().parent
EXAMPLES = HERE.parent.parent / "examples"

plt.switch_backend("agg")
for name in sys.argv[1:] or sorted(
    script.stem for script in EXAMPLES.glob("*.py") if (HERE / f"{script.stem}.png").exists()
):
    with patch.object(plt, "show"):
        runpy.run_path(str(EXAMPLES / f"{name}.py"))
    plt.figure(name).savefig(drawn := io.BytesIO(), dpi=110)
    plt.close()
    Image.open(drawn).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE).save(HERE / f"{name}.png", optimize=True)
