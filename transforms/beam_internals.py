"""Every use of a private interface of Beam, each with its reason.

tests/transforms/test_beam_internals.py fails when Beam changes one, and pyproject.toml caps Beam at the tested version.
"""

import apache_beam as beam


class PlainDoFn(beam.DoFn):
    """A DoFn with no state or timers.

    Beam looks for those in the signature of every method that `dir` lists, eight times for each DoFn. That would take
    a third of a small build's time, so `dir` lists only `process`.
    """

    def __dir__(self) -> list[str]:
        return ["process"]
