"""Other systems, as folders in .deps, in which the packages are tried."""

from __future__ import annotations

import os
import platform
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

import builds
import setup

ARM_PACKAGES = ["base-files", "coreutils", "dash", "bash", "grep", "tar", "gzip", "dpkg", "libc-bin", "libcmocka-dev"]
ARM_PACKAGES += ["python3-venv", *(f"{name}/trixie-backports" for name in builds.DEBIAN[builds.TESTER])]
# Debian's rule that has Linux start Arm programs with qemu.
ARM_BINFMT = Path("/usr/lib/binfmt.d/qemu-aarch64.conf")
UBUNTU = ("focal", "jammy", "noble")
# So that apt and pip reach in a root what they reach outside it.
NETWORK_FILES = ["/etc/resolv.conf", "/etc/hosts"]
CERTIFICATES = "/etc/ssl/certs/ca-certificates.crt"
CERTIFICATES_INSIDE = "/etc/outer-certificates.crt"


def clean_system(suite: str, copy: Path) -> None:
    """Copies a minimal system to `copy`. The first use makes it with debootstrap, which needs root."""
    root = builds.DEPS / f"root-{suite}"
    if not root.exists():
        with setup.fetching(root.name), setup.scratch_folder() as folder:
            source = ["--components=main,universe"] if suite in UBUNTU else []
            mirror = [] if suite in UBUNTU else [setup.debian_mirror()]
            words = ["debootstrap", "--variant=minbase", "--force-check-gpg", *source]
            words += [suite, str(folder / "root"), *mirror]
            subprocess.run(["unshare", "--mount", *words], check=True, stdout=subprocess.DEVNULL)
            (folder / "root").rename(root)
    subprocess.run(["cp", "--archive", root, copy], check=True)
    for file in NETWORK_FILES:
        (copy / file[1:]).unlink(missing_ok=True)
        shutil.copy(file, copy / file[1:])

    shutil.copy(CERTIFICATES, copy / CERTIFICATES_INSIDE[1:])


def arm_system() -> Path:
    """Debian 13 for arm64, with ggml and Python. Its packages are only unpacked, which takes no emulation."""
    root = builds.DEPS / "root-arm64"
    if not root.exists():
        with setup.fetching(root.name), setup.scratch_folder() as folder:
            request = ["install", "--download-only", "--no-install-recommends", "--yes", *ARM_PACKAGES]
            setup.debian_extract(folder / "root", ["trixie", "trixie-backports"], request, "arm64")
            (folder / "root" / CERTIFICATES[1:]).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CERTIFICATES, folder / "root" / CERTIFICATES[1:])  # pip does not start without any
            (folder / "root").rename(root)
    return root


def runs_arm_programs() -> bool:
    """Whether this system does so by itself, also inside a root."""
    rule = Path("/proc/sys/fs/binfmt_misc/qemu-aarch64")
    return platform.machine() == "aarch64" or (rule.exists() and rule.read_text().startswith("enabled"))


def entering(root: Path, folder: Path, shared: Sequence[Path], user: str = "-", is_arm: bool = False) -> list[str]:
    """The words to put before a command, so that it runs there: see tools/enter-root."""
    emulates = is_arm and not runs_arm_programs()
    if emulates and not ARM_BINFMT.exists():
        sys.exit("qemu-user-static is not installed; `tools/install-packages arm` installs it.")
    unshare = [shutil.which("unshare") or "unshare", "--mount"]
    unshare += ["--map-root-user"] if emulates or os.geteuid() != 0 else []
    settings = ["env", "PATH=/usr/sbin:/usr/bin:/sbin:/bin", f"ROOT_BINFMT={ARM_BINFMT if emulates else ''}"]
    return [*unshare, *settings, *map(str, (builds.ROOT / "tools/enter-root", root, user, folder, *shared)), "--"]
