"""An ollama server of our own, on loopback and with its own folders, for tests and benchmarks."""

from __future__ import annotations

import contextlib
import http.client
import json
import socket
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import server_process

ENGINES = {"llama.cpp engine": {"OLLAMA_NEW_ENGINE": "0"}, "own engine": {"OLLAMA_NEW_ENGINE": "1"}}


class Server:
    process: subprocess.Popen[bytes]  # while it is served

    def __init__(self, program: Path, folder: Path, env: Mapping[str, str]) -> None:
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self.port = probe.getsockname()[1]
        self.program, self.folder = program, folder
        self.log = folder / f"ollama-{self.port}.log"
        self.env = {
            **env,
            "HOME": str(folder),
            "OLLAMA_MODELS": str(folder / "models"),
            "OLLAMA_HOST": f"127.0.0.1:{self.port}",
            "OLLAMA_NO_CLOUD": "1",
        }

    def post(self, path: str, **fields: object) -> Any:
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=300)) as connection:
            connection.request("POST", path, json.dumps({**fields, "stream": False}))
            answer = json.loads(connection.getresponse().read())
        if "error" in answer:
            raise RuntimeError(f"ollama: {answer['error']}\n{self.log.read_text(errors='replace')[-3000:]}")
        return answer

    def create(self, name: str, model: Path, *lines: str) -> None:
        """The model stays in the folder, for later servers too. `lines` go into its Modelfile."""
        (self.folder / f"{name}.Modelfile").write_text("\n".join([f'FROM "{model}"', *lines, ""]))
        words = [str(self.program), "create", name, "-f", f"{name}.Modelfile"]
        env = {key: value for key, value in self.env.items() if key != "LD_PRELOAD"}
        subprocess.run(words, env=env, cwd=self.folder, check=True, capture_output=True)

    def generate(self, name: str, tokens: int, **options: object) -> Any:
        """Gives ollama's answer, which has its own counts and times."""
        options = {"num_predict": tokens, "seed": 1, "num_ctx": 1024, **options}
        return self.post("/api/generate", model=name, prompt="abc", raw=True, options=options, keep_alive="1h")

    def is_up(self) -> bool:
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", self.port)) == 0


@contextlib.contextmanager
def serve(program: Path, folder: Path, env: Mapping[str, str], before: Sequence[object] = ()) -> Iterator[Server]:
    """Runs `BEFORE ollama serve` with the environment `env`, and ends it as Ctrl-C would."""
    server = Server(program, folder, env)
    with server_process.running([*before, program, "serve"], server.env, server.log, server.is_up) as server.process:
        yield server
