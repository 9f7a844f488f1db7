"""Makes errors speak of the arguments as the caller knows them."""

import re
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def renamed(**aliases: str) -> Iterator[None]:
    """In errors about the arguments, replaces each keyword with its alias."""
    try:
        yield
    except (TypeError, ValueError) as error:
        if aliases:
            error.args = (re.sub(r"\w+", lambda word: aliases.get(word[0], word[0]), str(error)),)
        raise


@contextmanager
def within(argument: str) -> Iterator[None]:
    """Makes errors say which of several sets of data is at fault."""
    try:
        yield
    except (TypeError, ValueError) as error:
        error.args = (f"in {argument}: {error}",)
        raise
