"""Measures how well a network stands up to a noisy sensor or an inexact memory."""

import argparse
from collections.abc import Sequence

from ..command import exit_status
from . import noise, protection

COMMANDS = {"noise": noise, "protect": protection}


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="forewarn-robustness", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    for name, module in COMMANDS.items():
        module.add_arguments(commands.add_parser(name, help=module.__doc__, description=module.__doc__))
    arguments = parser.parse_args(argv)
    return exit_status(lambda: COMMANDS[arguments.command].run(arguments))
