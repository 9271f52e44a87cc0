"""`python -m ggscope`: this process becomes the program."""

import os
import signal
import sys

from . import Error, program_path

if __name__ == "__main__":
    # Python ignores these two, and the program, with whatever it starts, would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    try:
        program = str(program_path())
        os.execv(program, [program, *sys.argv[1:]])
    except (Error, OSError) as error:
        print(f"ggscope: {error}", file=sys.stderr)
        sys.exit(2)
