"""Runs tests on conda-forge's lavapipe, which has cooperative matrices where Debian's has none.

    .venv/bin/python packaging/lavapipe.py                those of the float16 kernels
    .venv/bin/python packaging/lavapipe.py ARGUMENT...    the arguments go to pytest

The driver, and a validation layer that knows such matrices, go into build/lavapipe, for these tests alone.
"""

import asyncio
import os
import platform
import subprocess
import sys

from bootstrap import ROOT, say

HOME = ROOT / "build" / "lavapipe"
PACKAGES = ["mesa-lavapipe 26.2.*", "vulkan-validation-layers 1.4.*"]
FLOAT16_KERNELS = ["tests/kernels", "-n", "auto", "-k", "float16 or cooperative"]
HAS_MATRICES = "import arenascope, sys; sys.exit(not arenascope.adapters()[0].cooperative_matrices)"


async def install() -> None:
    import rattler  # it is installed on Linux alone

    stamp, wanted = HOME / "ready", str([HOME, *PACKAGES])
    if stamp.exists() and stamp.read_text(encoding="utf-8") == wanted:
        return
    say(f"installing {' and '.join(PACKAGES)} from conda-forge into {HOME}")
    machine = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], PACKAGES, virtual_packages=machine)
    await rattler.install(records, HOME, show_progress=False)
    stamp.write_text(wanted, encoding="utf-8")


def main(arguments: list[str]) -> int:
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        say("the cooperative-matrix kernels were NOT tested: that is set up only for Linux on x86-64.")
        return 0
    asyncio.run(install())
    (driver,) = map(str, HOME.glob("share/vulkan/icd.d/lvp_icd*.json"))
    environment = {
        **os.environ,
        "VK_DRIVER_FILES": driver,
        "VK_ICD_FILENAMES": driver,  # for older loaders
        "VK_LAYER_PATH": str(HOME / "share/vulkan/explicit_layer.d"),
        "LD_LIBRARY_PATH": str(HOME / "lib"),  # they need a newer C++ library than the system's
        "ARENASCOPE_VALIDATION": "1",
    }
    if subprocess.call([sys.executable, "-c", HAS_MATRICES], env=environment):
        say("this driver offers no cooperative matrices, so their tests would only be skipped.")
        return 1
    pytest = [sys.executable, "-m", "pytest", "-q", *(arguments or FLOAT16_KERNELS)]
    return subprocess.call(pytest, cwd=ROOT, env=environment)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
