"""How long `ggscope` with no command takes, beside `devices`, which only loads the build."""

from __future__ import annotations

import common

ROUNDS = 9


def main() -> None:
    prefix = common.parser(__doc__).parse_args().ggml
    env: dict[str, str] = {}
    if not prefix:
        build = common.builds.Build(common.builds.DEFAULT)
        if not build.is_installed():
            common.skip("the overview", f"{build.name} is not installed")
            return
        prefix, env = build.prefix, common.builds.vulkan_environment(build.lavapipe())
    overview, devices = (
        common.median_seconds([common.run([common.PROGRAM, "--ggml", prefix, *words], env) for _ in range(ROUNDS)])
        for words in ([], ["devices"])
    )
    common.report("the overview", overview, "s", at_most=1, detail=f"`devices` takes {devices:.3f} s")


if __name__ == "__main__":
    main()
