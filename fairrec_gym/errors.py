"""The one error for input that the user can put right. The command line prints it without a traceback."""

from collections.abc import Collection


class InputError(ValueError):
    """A file, keyword or value cannot be used. The message names the cause and what to change."""


def check_choice(name: str, value: object, choices: Collection[object]) -> None:
    if not any(type(value) is type(choice) and value == choice for choice in choices):
        raise InputError(f"{name}={value!r} is not known. Choose from: {', '.join(map(str, choices))}.")
