"""Check that the installed wheel is whole and runs. Needs only the package's own dependencies."""

import platform
import subprocess
import sys
from importlib.metadata import distribution
from pathlib import Path

from cmf_core import native

wheel = distribution("cmf-core")
files = [file.as_posix() for file in wheel.files if file.hash]  # the installer's own byte code has no hash
kernels = {file.split("/")[1].split(".")[0] for file in files if file.startswith("_cmf_kernels/")}
paths = ["baseline", "avx2", "avx512"] if platform.machine().lower() in ("x86_64", "amd64") else ["baseline"]
modules = [source.stem for source in (Path(__file__).parents[1] / "src").glob("*.pyx")]
stubs = [f"cmf_core/native/{name}.pyi" for name in modules]
runtime = "libgomp" if sys.platform == "linux" else "libomp"

assert "Tag: cp314-abi3-" in wheel.read_text("WHEEL"), wheel.read_text("WHEEL")
assert modules, "run this from a checkout"
assert all(name in kernels or kernels >= {f"{name}_{path}" for path in paths} for name in modules), kernels
assert {"cmf_core/py.typed", *stubs} <= set(files), "py.typed or a stub is missing"
assert not [file for file in files if "_cache" in file.rpartition("/")[0] or "__pycache__" in file], "stray caches"
assert native.runtime.openmp_version(), "built without OpenMP"
assert any(file.rpartition("/")[2].startswith(runtime) for file in files), f"{runtime} is not bundled"
assert any(file.endswith(f"bundled-{runtime}.txt") for file in files), f"{runtime} has no notice"

# The console script, as a user would run it, and not `python -m`.
command = next(file.locate() for file in wheel.files if file.stem == "cmf-core")
subprocess.run([command, "bench", "--runs", "2"], check=True)
