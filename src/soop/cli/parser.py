"""An argument parser that answers a mistake in one line, and suggests what was probably meant."""

import argparse
import difflib
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from soop.runs.log import printable


def print_error(message: str, error: BaseException | None = None) -> None:
    """Print the message on one line, followed by any notes that were added to the error."""
    line = ". ".join([message, *getattr(error, "__notes__", [])])
    print(f"soop: {printable(' '.join(line.splitlines()))}", file=sys.stderr)


class Parser(argparse.ArgumentParser):
    verbs: dict[str, "Parser"]

    def error(self, message: str) -> NoReturn:
        print_error(f"{message} (see {self.prog} --help)")
        raise SystemExit(2)

    def parse_command(self, words: Sequence[str]) -> argparse.Namespace:
        if words[:1] == ["help"]:
            words = [*words[1:2], "--help"]
        if words and not words[0].startswith("-") and words[0] not in self.verbs:
            self.error(self._unknown_verb(words[0]))
        arguments, unknown = self.parse_known_args(words)
        if unknown:
            verb = self.verbs.get(arguments.verb, self)
            verb.error(verb._unknown_word(unknown[0], arguments))
        return arguments

    def _unknown_verb(self, word: str) -> str:
        if Path(word).suffix:
            return f"a command comes first, as in: soop inspect {word}"
        nearest = difflib.get_close_matches(word, self.verbs, 1)
        return f"there is no command {word!r}; " + (
            f"did you mean {nearest[0]}?" if nearest else f"the commands are {', '.join(self.verbs)}"
        )

    def _unknown_word(self, word: str, arguments: argparse.Namespace) -> str:
        if word.startswith("-"):
            option = word.partition("=")[0]
            nearest = difflib.get_close_matches(
                option, [name for each in self._actions for name in each.option_strings]
            )
            return f"there is no option {option}" + (f"; did you mean {nearest[0]}?" if nearest else "")
        if arguments.verb == "train" and not arguments.target and not Path(word).suffix:
            return f"did you mean --target {word}?"
        if Path(word).suffix and (option := {"train": "--test", "predict": "--out"}.get(arguments.verb, "")):
            return f"{word} is one file too many; did you mean {option} {word}?"
        return f"{word!r} belongs to no option; put quotes round a name that has spaces"
