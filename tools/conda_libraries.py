"""conda_libraries.py FOLDER: puts conda-forge's Jansson, zlib and Vulkan headers there, with their licences.

cmake/dependencies.cmake runs this when pip builds ggscope on a machine that lacks them.
"""

from __future__ import annotations

import asyncio
import json
import sys
from pathlib import Path

# Each package, and the name of its licence in ours.
PACKAGES = {"jansson": "jansson", "zlib": "zlib", "libvulkan-headers": "vulkan-headers"}


async def install(folder: Path) -> None:
    import rattler  # here, so that its absence is reported as any other failure

    records = await rattler.solve(["conda-forge"], list(PACKAGES), virtual_packages=rattler.VirtualPackage.detect())
    wanted = [record for record in records if record.name.normalized in PACKAGES]
    await rattler.install(wanted, folder, show_progress=False)


def gather_licences(folder: Path) -> None:
    (folder / "licenses").mkdir(exist_ok=True)
    for listing in folder.glob("conda-meta/*.json"):
        package = json.loads(listing.read_bytes())
        files = sorted(Path(package["extracted_package_dir"]).glob("info/licenses/**/*"))
        text = b"\n".join(file.read_bytes() for file in files if file.is_file())
        (folder / "licenses" / f"{PACKAGES[package['name']]}.txt").write_bytes(text)


def main() -> None:
    folder = Path(sys.argv[1])
    try:
        asyncio.run(install(folder))
    except Exception as error:  # rattler's errors have no common base
        sys.exit(f"Could not fetch {', '.join(PACKAGES)} from conda-forge: {error}")
    gather_licences(folder)


if __name__ == "__main__":
    main()
