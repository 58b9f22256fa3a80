"""The entry point of `chip-explorer`."""

import io
import os
import sys

from explorer.cli.arguments import COMMANDS, parse
from explorer.errors import InputError, describe_fault
from explorer.units.display import printable


def main(argv: list[str] | None = None) -> int:
    """A caller that gives `argv` gets an unexpected error as an exception."""
    words = sys.argv[1:] if argv is None else argv
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
    try:
        if words and (words[0] in COMMANDS or words[0].startswith("-") or _is_mistyped_command(words[0])):
            arguments = parse(words)
            from explorer.cli import commands

            return commands.execute(arguments)
        from explorer.cli.window import open_files

        return open_files(words)
    except InputError as error:
        print(f"chip-explorer: {printable(str(error))}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        # The reader has gone, as `head` does; Python would complain again while flushing at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except Exception as error:
        if argv is not None or sys.flags.dev_mode:
            raise
        print(f"chip-explorer: {printable(describe_fault(error))} PYTHONDEVMODE=1 shows the details.", file=sys.stderr)
        return 1


def _is_mistyped_command(word: str) -> bool:
    return word.replace("-", "").isalpha() and not os.path.exists(word)  # noqa: PTH110
