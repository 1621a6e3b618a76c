"""Builds the shared library into the wheel."""

import os
import shutil
import subprocess
import sysconfig
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class BuildLibrary(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root = Path(self.root)
        if not (root / "../../go.mod").exists():
            raise SystemExit("cairnckpt needs the rest of its repository: run pip install or pip wheel on a clone or a git URL")
        if not shutil.which("go"):
            raise SystemExit("cairnckpt is built with Go and a C compiler: put go on the PATH, or install a wheel")
        library = root / "src/cairnckpt/libcairn.so"
        command = ["go", "build", "-buildmode=c-shared", "-buildvcs=false", "-trimpath", "-ldflags=-s -w", "-o", str(library)]
        subprocess.run([*command, "./bridge"], cwd=root, env=os.environ | {"CGO_ENABLED": "1", "GOWORK": "off"}, check=True)
        library.with_suffix(".h").unlink()
        # The library does not link to Python, so one wheel serves every version.
        platform = sysconfig.get_platform().replace("-", "_").replace(".", "_")
        build_data.update(pure_python=False, tag=f"py3-none-{platform}")
        build_data["artifacts"].append("libcairn.so")
