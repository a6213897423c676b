"""The two ways in which an image becomes a rejected row."""


class Reject(Exception):
    """Raise this in a `--transform` function to leave an image out: `raise Reject("no face")`.

    The index gives the image the fate `rejected`, with this reason.
    """


class Unreadable(Exception):
    """An image that gives no payload. The text is "cause" or "cause: details", and the same in every run."""


def check_pixels(height: int, width: int, limit: int) -> None:
    if height * width > limit:
        raise Unreadable(f"over the pixel limit: {height}×{width} is more than --max-pixels {limit}")
    if not height * width:
        raise Unreadable("empty: it has no pixels")
