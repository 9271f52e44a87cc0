"""The manual's links lead somewhere, and its commands use options that exist."""

import re
import shlex

import harness

PAGES = [harness.ROOT / "README.md", *sorted((harness.ROOT / "docs").glob("*.md"))]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


class Manual(harness.Case):
    def test_links(self):
        for page in PAGES:
            for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
                with self.subTest(page=page.name, link=f"{path}#{anchor}"):
                    target = page.parent / path if path else page
                    self.assertTrue(target.exists())
                    if anchor:
                        self.assertIn(anchor, anchors(target))

    def test_commands(self):
        text = "".join(page.read_text(encoding="utf-8") for page in PAGES)
        commands = re.findall(r"^ggscope (.*)", "".join(text.split("```")[1::2]), re.MULTILINE)
        commands += re.findall(r"\| `ggscope ([^`]*)`", text)
        self.assertGreater(len(commands), 50)
        for command in commands:
            self.ggscope("--help", *shlex.split(re.split(r" 2?[|>#]", command)[0]), build=None)
