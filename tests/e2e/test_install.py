"""The installed tree, after it has been moved, and the packages."""

import re
import shlex
import shutil

import harness
import package
import shipped


class Installed(shipped.Case):
    def setUp(self):
        super().setUp()
        self.execute(["cmake", "--install", harness.BUILD, "--prefix", self.folder / "first"])
        self.prefix = (self.folder / "first").rename(self.folder / "moved")
        self.libraries = next(self.prefix.rglob("libggscope.a")).parent

    def need(self, program):
        if not shutil.which(program):
            self.skipTest(f"{program} is not installed")

    def test_three_jobs_through_a_link_and_a_path_with_spaces(self):
        prefix = self.prefix.rename(self.folder / "my tools")
        (self.folder / "link").symlink_to(prefix / "bin/ggscope")
        self.check_three_jobs(self.folder / "link")
        self.check_preloaded_parts(self.folder / "link")

    def test_find_package(self):
        self.check_cmake_consumer(f"-DCMAKE_PREFIX_PATH={self.prefix}")

    def test_pkg_config(self):
        env = {"PKG_CONFIG_PATH": self.libraries / "pkgconfig", "LD_LIBRARY_PATH": self.libraries}
        for options in ([], ["--static"]):
            flags = shlex.split(self.execute(["pkg-config", "--cflags", "--libs", *options, "ggscope"], env=env).stdout)
            self.execute(["cc", shipped.CONSUMER / "consumer.c", "-o", "consumer", *flags, "-ldl"])
            self.check_consumer("./consumer", env)
            self.assertEqual("libggscope.so.0" in self.execute(["readelf", "-d", "consumer"]).stdout, not options)

    def test_libraries_that_programs_link_to_have_a_soversion(self):
        for name in ("libggscope.so", "libggscope-trace.so"):
            self.assertIn(f"soname: [{name}.0]", self.execute(["readelf", "-d", self.libraries / name]).stdout)
            self.assertTrue((self.libraries / f"{name}.0").exists())

    def test_one_version_everywhere(self):
        version = self.execute([self.prefix / "bin/ggscope", "--version"]).stdout.split()[1]
        self.assertIn(f'"ggscope {version}"', (self.prefix / "share/man/man1/ggscope.1").read_text())
        self.assertIn(f"Version: {version}\n", (self.libraries / "pkgconfig/ggscope.pc").read_text())
        self.assertIn(f'"{version}"', (self.libraries / "cmake/ggscope/ggscope-config-version.cmake").read_text())
        named = re.findall(r"ggscope[-_](\d+\.\d+\.\d+)", (harness.ROOT / "docs/install.md").read_text())
        self.assertEqual(set(named), {version})

    def test_the_check_of_a_package_notices_what_is_unfit(self):
        faults = package.faults_of(self.prefix)
        self.assertIn("ggscope needs libjansson.so.4", faults)
        self.assertIn("jansson.txt is missing", faults)
        self.assertNotIn("libggscope-check.so needs libgcc_s.so.1", faults)
        self.assertTrue([fault for fault in faults if fault.startswith("ggscope needs glibc 2.")])
        tracer = self.libraries / "libggscope-trace.so.0"
        tracer.write_bytes(tracer.read_bytes().replace(b"cuptiSubscribe", b"x" * 14))
        self.assertIn("libggscope-trace.so.0 has no CUDA observer", package.faults_of(self.prefix))

    def symbols(self, *options):
        listing = self.execute(["nm", "--defined-only", "--extern-only", *options]).stdout
        return set(re.findall(r"^\w+ \w (\S+)$", listing, re.MULTILINE))

    def test_only_the_declared_functions_are_exported(self):
        headers = [path for path in (self.prefix / "include/ggscope").glob("*.h") if path.name != "trace.h"]
        text = "".join(path.read_text() for path in headers)
        declared = set(re.findall(r"^GGSCOPE_API[^(]*?\b(ggscope_\w+)\(", text, re.MULTILINE))
        self.assertIn("ggscope_open", declared)
        self.assertEqual(self.symbols("-D", self.libraries / "libggscope.so"), declared)
        linkable = self.symbols(self.libraries / "libggscope.a")
        self.assertEqual([name for name in linkable if not name.startswith("ggscope_")], [])

    def test_man_page(self):
        self.need("man")
        done = self.execute(["man", "--warnings", "-l", self.prefix / "share/man/man1/ggscope.1"])
        self.assertEqual(done.stderr, "")
        for part in ("ggscope verify", "--fail-on-fallback", "GGSCOPE_GGML"):
            self.assertIn(part, done.stdout)

    def check_completions(self, complete):
        (self.folder / "results.csv").touch()
        expected = {
            "ggscope ver": ["verify"],
            "ggscope --ggml x tu": ["tune"],
            "ggscope trace --fail-on-": ["--fail-on-fallback"],
            "ggscope report --output p": ["perfetto"],
            "ggscope support -o FLASH_ATTN_E": ["FLASH_ATTN_EXT"],
            "ggscope tune fl": ["flash-attn"],
            "ggscope table resu": ["results.csv"],
        }
        self.assertEqual({line: complete(line) for line in expected}, expected)

    def test_bash(self):
        script = '. "$1"; COMP_WORDS=($2); COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _ggscope; echo "${COMPREPLY[@]}"'
        file = self.prefix / "share/bash-completion/completions/ggscope"
        self.check_completions(lambda line: self.execute(["bash", "-c", script, "-", file, line]).stdout.split())

    def test_fish(self):
        self.need("fish")
        file = self.prefix / "share/fish/vendor_completions.d/ggscope.fish"
        script = "source $argv[1]; complete -C $argv[2] | cut -f 1"
        self.check_completions(lambda line: self.execute(["fish", "-N", "-c", script, file, line]).stdout.split())

    def test_zsh(self):
        self.need("zsh")
        script = harness.FIXTURES / "complete.zsh"
        folder = self.prefix / "share/zsh/site-functions"
        self.check_completions(lambda line: self.execute(["zsh", "-f", script, folder, line]).stdout.split()[-1:])


class Packaged(shipped.Case):
    def package(self, generator, pattern):
        self.execute(["cpack", "--config", harness.BUILD / "CPackConfig.cmake", "-G", generator, "-B", self.folder])
        (made,) = self.folder.glob(pattern)
        return made

    def test_tarball(self):
        self.execute(["tar", "-xf", self.package("TGZ", "ggscope-*.tar.gz")])
        self.check_three_jobs(next(self.folder.glob("ggscope-*/bin/ggscope")))

    def test_deb(self):
        if not shutil.which("dpkg-shlibdeps"):
            self.skipTest("dpkg-dev is not installed")
        deb = self.package("DEB", "ggscope_*.deb")
        depends = self.execute(["dpkg-deb", "--field", deb, "Depends"]).stdout
        self.assertIn("libjansson4", depends)
        self.assertNotIn("ggml", depends)
        self.execute(["dpkg-deb", "--extract", deb, "root"])
        self.check_three_jobs(self.folder / "root/usr/bin/ggscope")
