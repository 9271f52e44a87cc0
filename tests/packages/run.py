"""Runs the tests of the packages in the build folder: run.py test_NAME[.Class[.test]]... A skip is a failure."""

import sys
import unittest
from pathlib import Path

sys.path.insert(1, str(Path(__file__).resolve().parents[1] / "e2e"))

result = unittest.TextTestRunner(verbosity=2).run(unittest.defaultTestLoader.loadTestsFromNames(sys.argv[1:]))
sys.exit(not result.wasSuccessful() or not result.testsRun or bool(result.skipped))
