"""Runs end-to-end tests: run.py test_NAME[.Class[.test]]...

Exits 77 if any was skipped. In CI that is a failure, unless it needs a GPU or upstream's result files.
"""

import os
import sys
import unittest

from harness import NO_UPSTREAM_OPS

names = [name.removesuffix(".py").rpartition("/")[2] for name in sys.argv[1:]]
result = unittest.TextTestRunner(verbosity=2).run(unittest.defaultTestLoader.loadTestsFromNames(names))
forbidden = [test for test, why in result.skipped if "test_gpu" not in test.id() and why != NO_UPSTREAM_OPS]
if not result.wasSuccessful() or not (result.testsRun or result.skipped) or (forbidden and os.environ.get("CI")):
    sys.exit(1)
sys.exit(77 if result.skipped else 0)
