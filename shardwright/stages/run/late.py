"""Settings that depend on a source which only a worker opens. The graph holds stand-ins that load them when used."""

import functools
import hmac
import pickle
import secrets
from dataclasses import dataclass, field
from typing import Any

from shardwright import storage
from shardwright.errors import BuildFailure

_SIGNATURE_BYTES = 32


@dataclass(frozen=True)
class Slot:
    """A staging file that is named before it is written. Unpickling runs code, so it is signed with the graph's key."""

    path: str
    key: bytes = field(default_factory=secrets.token_bytes, repr=False)

    def signature(self, data: bytes) -> bytes:
        return hmac.digest(self.key, data, "sha256")

    def fill(self, **values: object) -> None:
        data = pickle.dumps(values)
        storage.write(self.path, self.signature(data) + data, durable=False)


@functools.lru_cache(maxsize=1)
def _load(slot: Slot) -> dict[str, Any]:
    (found,) = storage.read_many([slot.path])
    signature, data = (found[0][:_SIGNATURE_BYTES], found[0][_SIGNATURE_BYTES:]) if found else (b"", b"")
    if not hmac.compare_digest(signature, slot.signature(data)):
        raise BuildFailure(
            f"{slot.path}, which lists the source, was removed or damaged. Build again, with a new graph."
        )
    values: dict[str, Any] = pickle.loads(data)
    return values


class _Late:
    def __init__(self, slot: Slot, name: str, known: dict[str, object]) -> None:
        vars(self).update(known, _slot=slot, _name=name)

    def __getattr__(self, attribute: str) -> Any:
        if attribute.startswith("_"):  # pickle and Beam probe for such names
            raise AttributeError(attribute)
        return getattr(_load(self._slot)[self._name], attribute)


def late(slot: Slot, name: str, **known: object) -> Any:
    """Stands for the slot's value of that name. Only the `known` attributes may be used before it is filled."""
    return _Late(slot, name, known)
