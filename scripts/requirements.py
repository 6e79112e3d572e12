"""Lists what mediaio and the named extras need, so that it can be installed before mediaio is built.

The name "build" stands for what building needs.
"""

import sys
import tomllib
from pathlib import Path

settings = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())
groups = settings["project"]["optional-dependencies"] | {"build": settings["build-system"]["requires"]}
print(*settings["project"]["dependencies"], *(wanted for name in sys.argv[1:] for wanted in groups[name]), sep="\n")
