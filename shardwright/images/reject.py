"""The two ways in which a picture becomes a rejected row."""


class Reject(Exception):
    """Raise this in a `--transform` function to leave a picture out: `raise Reject("no face")`.

    The index gives the picture the fate `rejected`, with this reason.
    """


class Unreadable(Exception):
    """A picture that gives no payload. The text is "cause" or "cause: details", and the same in every run."""
