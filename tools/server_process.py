"""Running a server for as long as a test or a benchmark needs it."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path


@contextlib.contextmanager
def running(
    words: Sequence[object], env: Mapping[str, str], log: Path, is_up: Callable[[], bool]
) -> Iterator[subprocess.Popen[bytes]]:
    """Starts the words in the log's folder, waits until they answer, and ends them as Ctrl-C would."""
    command = [str(word) for word in words]
    with log.open("wb") as file:
        process = subprocess.Popen(
            command, env=env, cwd=log.parent, stdin=subprocess.DEVNULL, stdout=file, stderr=file, start_new_session=True
        )
    try:
        while not is_up():
            if process.poll() is not None:
                raise RuntimeError(f"{command} did not start:\n{log.read_text(errors='replace')[-3000:]}")
            time.sleep(0.02)
        yield process
    finally:
        process.send_signal(signal.SIGINT)
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(30)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
