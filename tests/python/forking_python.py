"""forking_python.py MODULE...: imports those, and then forks for each command on its input.

TensorFlow and PyTorch take longer to import than the tests' commands take to run. A child ends as
any Python does, so what a library prints at exit is in its log."""

import gc
import importlib
import json
import os
import runpy
import sys

DONE = "exit status "


def become(words, cwd, environment, log):
    """What `python -m NAME ...` or `python -c CODE ...` does."""
    os.chdir(cwd)
    os.environ.update(environment)
    sys.path[:1] = ["", *filter(None, environment.get("PYTHONPATH", "").split(":"))]
    for stream in (1, 2):
        os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND), stream)
    switch, *sys.argv = words
    if switch == "-m":
        runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
    else:
        exec(sys.argv[0], {"__name__": "__main__"})


def main(modules):
    gc.set_threshold(50000)  # as in conftest.py
    for name in modules:
        importlib.import_module(name)
    gc.freeze()
    for line in sys.stdin:
        if not (child := os.fork()):
            return become(**json.loads(line))
        print(f"\n{DONE}{os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])}", flush=True)
    os._exit(0)


if __name__ == "__main__":
    main(sys.argv[1:])
