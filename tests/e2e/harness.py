"""What end-to-end tests share: the built program, real ggml builds, models and scratch folders."""

import csv
import io
import json
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "tools"))

import builds  # noqa: E402
import llama_server as llama_server  # noqa: E402
import make_model  # noqa: E402
import models  # noqa: E402
import ollama_server as ollama_server  # noqa: E402
import upscaler as upscaler  # noqa: E402

BUILD = Path(os.environ.get("GGSCOPE_BUILD", ROOT / "build"))
PROGRAM = BUILD / "ggscope"
TEST_BACKEND = BUILD / "libggscope-test-backend.so"
FIXTURES = ROOT / "tests" / "fixtures"
SANITIZED = os.environ.get("GGSCOPE_SANITIZED") == "1"
NO_UPSTREAM_OPS = "upstream's result files are absent; GGSCOPE_UPSTREAM_OPS names their folder"

# The builds that test_builds*.py go through. `make test-builds` names them all.
MATRIX = builds.expand(os.environ.get("GGSCOPE_TEST_BUILDS", "essential").split())


def ggml(name=builds.DEFAULT):
    """The builds.Build of this name, with .prefix, .program(name) and .launcher; skips if it is not installed."""
    build = builds.Build(name)
    if not build.is_installed():
        raise unittest.SkipTest(f"{name} is not installed; tools/setup.py {name} fetches it")
    return build


def packages(name):
    """The site-packages folder of one of builds.PYTHON; skips if it is not installed."""
    found = builds.site_packages(name)
    if not found:
        raise unittest.SkipTest(f"{name} is not installed; tools/setup.py {name} fetches it")
    return found


def lavapipe():
    """Environment settings that give a Vulkan build the device Vulkan0, on conda-forge's lavapipe."""
    return builds.vulkan_environment(ggml().lavapipe())


def debian_lavapipe():
    """The same on the system's own lavapipe."""
    driver = builds.system_lavapipe()
    if not driver:
        raise unittest.SkipTest("mesa-vulkan-drivers is not installed")
    return builds.vulkan_environment(driver)


def module(fault="", **switches):
    """Environment settings that add the device Test0. tests/backends/module.h lists its faults and switches."""
    named = {f"GGSCOPE_TEST_{name.upper()}": value for name, value in switches.items()}
    return {"GGML_BACKEND_PATH": TEST_BACKEND, "GGSCOPE_TEST_FAULT": fault} | named


def upstream_ops(path):
    """A file or folder among upstream's result files; skips if it is not there."""
    found = builds.UPSTREAM_OPS / path
    if not found.exists():
        raise unittest.SkipTest(NO_UPSTREAM_OPS)
    return found


def model(layers=2, embedding=256, feed_forward=512, vocabulary=512, tokenizer=False, experts=0):
    """A llama model with random weights, made once for each build folder."""
    kind = "-text" * tokenizer + f"-{experts}-experts" * bool(experts)
    path = BUILD / "models" / f"llama-{layers}-{embedding}-{feed_forward}-{vocabulary}{kind}.gguf"
    if not path.exists():
        make_model.write(path, layers, embedding, feed_forward, vocabulary, tokenizer=tokenizer, experts=experts)
    return path


def fetched(path, target):
    if not path.exists():
        raise unittest.SkipTest(f"{path.name} is not there; tools/setup.py {target} makes it")
    return path


def smollm2(kind="Q8_0"):
    """SmolLM2-135M-Instruct with its real weights, in one of models.SMOLLM2_TYPES; skips if it is not there."""
    return fetched(models.smollm2(kind), "smollm2")


def whisper_tiny():
    """whisper-tiny with its real weights, and a recording of models.SPEECH_TEXT; skips if they are not there."""
    return fetched(models.WHISPER, "whisper-tiny"), fetched(models.SPEECH, "whisper-tiny")


class Case(unittest.TestCase):
    """Each test has the scratch folder self.folder, which is its programs' working and cache folder."""

    maxDiff = 4000

    def setUp(self):
        scratch = tempfile.TemporaryDirectory(prefix="ggscope-test-")
        self.addCleanup(scratch.cleanup)
        self.folder = Path(scratch.name)

    def environment(self, *settings):
        """A clean environment with no Vulkan device, then each dict of settings; None removes a variable."""
        env = {k: v for k, v in os.environ.items() if not k.startswith(("GGML_", "GGSCOPE_", "VK_", "NO_COLOR"))}
        env |= builds.NO_VULKAN
        env |= {"XDG_CACHE_HOME": self.folder / "cache", "MESA_SHADER_CACHE_DIR": builds.DEPS / "shader-cache"}
        for more in settings:
            env |= more or {}
        return {key: str(value) for key, value in env.items() if value is not None}

    def command(self, *arguments, build=builds.DEFAULT):
        """The words that run ggscope on a build; build=None gives no --ggml and needs none."""
        if build is None:
            return [str(word) for word in (PROGRAM, *arguments)]
        found = ggml(build)
        return [str(word) for word in (*found.launcher, PROGRAM, "--ggml", found.prefix, *arguments)]

    def execute(self, words, status=0, env=None, timeout=600, **options):
        """Runs any program and checks its exit status, unless that is None. Output is text."""
        options = {"cwd": self.folder, "encoding": "utf-8", "errors": "surrogateescape"} | options
        if "input" not in options:
            options.setdefault("stdin", subprocess.DEVNULL)
        words = [str(word) for word in words]
        done = subprocess.run(words, env=self.environment(env), capture_output=True, timeout=timeout, **options)
        if status is not None:
            self.assertEqual(done.returncode, status, f"{words}\n{done.stdout[-2000:]}\n{done.stderr[-4000:]}")
        return done

    def ggscope(self, *arguments, build=builds.DEFAULT, **options):
        """Runs ggscope; the options are those of execute."""
        return self.execute(self.command(*arguments, build=build), **options)

    def json(self, *arguments, **options):
        return json.loads(self.ggscope(*arguments, "--output", "json", **options).stdout)

    def csv(self, *arguments, **options):
        return list(csv.DictReader(io.StringIO(self.ggscope(*arguments, "--output", "csv", **options).stdout)))
