"""The two ways in which a command can go wrong without a bug of ours."""


class ShardwrightError(Exception):
    """Bad usage or input. The message gives the value, the likely cause and the remedy. Exit status 2."""


class BuildFailure(Exception):
    """The job failed for a reason outside its input: a disk, the network, a dead worker, a lost race. Exit status 1."""
