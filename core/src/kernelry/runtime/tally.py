"""The int64 words in which the tasks of a survey pool what they have seen."""

from enum import IntEnum

OCTAVES = 256
"""A magnitude's octave is its exponent as a float32: 0 for zero, 127 for one, 255 for infinity."""


class Tally(IntEnum):
    """The count of each octave comes first."""

    LARGEST = OCTAVES
    REPORTS = OCTAVES + 1
    SIZE = OCTAVES + 2


EVERY_VALUE = 1 << 16
"""The sample rate at which all values are counted."""
