"""Every ratio of docs/speed.md, on one engine: python -m benchmarks --data FOLDER"""

import subprocess
import sys

from benchmarks.rig import open_rig

with open_rig(__doc__) as rig:
    for name in ("kernels", "search", "backfill", "load", "features"):
        engine = [] if name == "kernels" else ["--url", rig.url]
        subprocess.run([sys.executable, "-m", f"benchmarks.{name}", "--data", rig.data, *engine], check=True)
