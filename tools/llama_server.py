"""A llama-server of our own, on loopback, for tests and benchmarks."""

from __future__ import annotations

import contextlib
import http.client
import json
import socket
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import server_process

LETTER = 3 + ord("a")  # in the vocabulary of make_model


class Server:
    def __init__(self, folder: Path) -> None:
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self.port = probe.getsockname()[1]
        self.log = folder / f"llama-server-{self.port}.log"
        self.options = ["--host", "127.0.0.1", "--port", str(self.port)]

    def call(self, path: str, fields: object = None) -> Any:
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=300)) as connection:
            connection.request("POST" if fields else "GET", path, json.dumps(fields) if fields else None)
            return json.loads(connection.getresponse().read())

    def complete(self, prompt: Sequence[int], tokens: int, cached: bool = False) -> Any:
        """Gives the server's own counts and times. Only letters are sampled, since it refuses its own invalid UTF-8."""
        fields = {"prompt": list(prompt), "n_predict": tokens, "cache_prompt": cached, "seed": 1, "ignore_eos": True}
        answer = self.call("/completion", fields | {"logit_bias": [[LETTER, 100]]})
        if "timings" not in answer:
            raise RuntimeError(f"llama-server: {answer}")
        return answer["timings"]

    def is_up(self) -> bool:
        with contextlib.suppress(OSError):
            return bool(self.call("/health").get("status") == "ok")
        return False


@contextlib.contextmanager
def serve(words: Sequence[object], folder: Path, env: Mapping[str, str]) -> Iterator[Server]:
    """Runs the words, which end in llama-server and its options, and ends them as Ctrl-C would."""
    server = Server(folder)
    with server_process.running([*words, *server.options], env, server.log, server.is_up):
        yield server
