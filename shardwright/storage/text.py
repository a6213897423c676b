"""Text files that users write, or open in a spreadsheet."""

from shardwright import storage
from shardwright.errors import ShardwrightError


def read_text(path: str, role: str) -> str:
    """The file's text. `role` names it in an error, such as "--classes"."""
    if storage.stat(path) is None:
        raise ShardwrightError(f"{role}: there is no file {path}.")
    try:
        return storage.read(path).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise ShardwrightError(f"{role}: {path} is not UTF-8 text (byte {error.start}). Save it as UTF-8.") from None


def as_text(cell: object) -> object:
    """A spreadsheet would run a cell that starts like a formula. After an apostrophe it stays text."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip(" ").startswith(tuple("=+-@\t\r\n")) else cell
