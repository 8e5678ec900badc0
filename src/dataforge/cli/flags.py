"""Options as the command line spells them. The layers below know them only by their names in Python."""

import re
from collections.abc import Sequence

# `name`, or `name=value` with a value as Python writes it. It stands alone, unlike a part of a file's name.
_MENTION = re.compile(r"(?<![^\s(])`([a-z][a-z0-9_]*)(?:=([^`\s]+))?`(?=[.,:;?)]*(?:\s|$))")


def flag(name: str) -> str:
    """`--skip-bad` for `skip_bad`."""
    return "--" + name.replace("_", "-")


def with_flags(message: str) -> str:
    """Respells each option that `message` mentions: `device='cpu'` as --device cpu, and `whole=True` as --whole."""

    def respelled(mention: re.Match[str]) -> str:
        name, value = mention.groups()
        if value in (None, "True"):
            return flag(name)
        if value == "False":
            return flag(f"no_{name}")
        return flag(name) + " " + value.strip("'\"")

    return _MENTION.sub(respelled, message)


def value_after(wanted: str, arguments: Sequence[str]) -> str:
    """The value that `arguments` give the flag `wanted`, or "". Some commands need it before they can be parsed."""
    words = [part for argument in arguments for part in argument.split("=", 1)]
    return next((value for word, value in zip(words, words[1:]) if word == wanted), "")
