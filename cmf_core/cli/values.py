"""The values of options, from their text."""

import argparse
import codecs
from collections.abc import Callable

FORMATS = ("csv", "tsv", "jsonl", "parquet", "xlsx", "xls", "ods")
ROLES = ("label", "number", "time", "text", "embedding", "ignore")


def name_list(text: str) -> tuple[str, ...]:
    names = tuple(name.strip() for name in text.split(","))
    if not all(names):
        raise argparse.ArgumentTypeError(f"{text!r} is not a list of names, such as user,item")
    return names


def whole_number(least: int) -> Callable[[str], int]:
    def read(text: str) -> int:
        if not text.isdecimal() or int(text) < least:
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of at least {least}")
        return int(text)

    return read


def pair(example: str) -> Callable[[str], tuple[str, str]]:
    def read(text: str) -> tuple[str, str]:
        name, _, value = text[:-1].rpartition("=")  # the value may itself be "="
        if not name:
            raise argparse.ArgumentTypeError(f"{text!r} is not of the form {example!r}")
        return name.strip(), value + text[-1]

    return read


def named_list(example: str) -> Callable[[str], tuple[str, tuple[str, ...]]]:
    def read(text: str) -> tuple[str, tuple[str, ...]]:
        name, listed = pair(example)(text)
        return name, name_list(listed)

    return read


def cap(text: str) -> tuple[str, int]:
    name, most = pair("category=2")(text)
    return name, whole_number(1)(most)


def role(text: str) -> tuple[str, str]:
    """Any notation is checked later, by tables/roles.py, which is slow to import."""
    name, given = pair("price=number")(text)
    if given.partition(":")[0] not in ROLES:
        raise argparse.ArgumentTypeError(f"the role must be one of {', '.join(ROLES)}, not {given!r}")
    return name, given


def encoding(text: str) -> str:
    try:
        "a".encode(text)
    except LookupError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a known encoding") from None
    return codecs.lookup(text).name


def delimiter(text: str) -> str:
    if not text or set(text) & set('"\r\n'):
        raise argparse.ArgumentTypeError(f"{text!r} cannot stand between cells")
    return {"tab": "\t", "\\t": "\t", "space": " "}.get(text, text)


def file_format(text: str) -> str:
    if text.lower().partition(".")[0] not in FORMATS:
        raise argparse.ArgumentTypeError(f"{text!r} is not one of {', '.join(FORMATS)}, with or without .gz")
    return text


def dims(text: str) -> tuple[str, int]:
    name, _, size = text.rpartition("=")
    return name.strip(), whole_number(1)(size)
