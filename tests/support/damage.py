"""Seeded damage to a file."""


def damaged(content, chance):
    at = chance.choice([chance.randrange(len(content)), chance.randrange(min(200, len(content)))])
    at = chance.choice([at, len(content) - 1 - at])
    width = chance.choice([1, 1, 2, 4, 8])
    patch = chance.choice([chance.randbytes(width), b"\xff" * width, bytes(width), bytes([chance.choice(content)])])
    overwritten = content[:at] + patch + content[at + len(patch) :]
    shorter, longer = content[:at] + content[at + width :], content[:at] + patch + content[at:]
    return chance.choice([overwritten, overwritten, overwritten, content[:at], shorter, longer])
