"""The envmat command: converts, tests and runs models, and vets and describes data sets."""

import argparse
import os
import signal
import sys

from .._c import VERSION
from .._datasets.frames import InputError
from . import accuracy, compute, convert, deepmd_c, deviation, info, predict, stat


def main() -> int:
    parser = argparse.ArgumentParser(prog="envmat", description=__doc__)
    parser.add_argument("--version", action="version", version=f"envmat {VERSION}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, module in {
        "stat": stat,
        "compute": compute,
        "convert": convert,
        "test": accuracy,
        "predict": predict,
        "deviation": deviation,
        "info": info,
        "deepmd-c": deepmd_c,
    }.items():
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.add_options(command)
        command.set_defaults(run=module.run)
    options = parser.parse_args()
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_DFL:  # nohup ignores SIGHUP
            signal.signal(number, signal.default_int_handler)
    try:
        return int(options.run(options))
    except KeyboardInterrupt:
        print("envmat: interrupted", file=sys.stderr)
        return 130
    except BrokenPipeError:  # as after `| head`; Python would flush once more at its exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except (InputError, OSError, ValueError, RuntimeError, MemoryError) as error:
        print(f"envmat: {InputError.of(error)}", file=sys.stderr)
        return 1
