"""What a solver needs to know of a GPU."""

import attrs


@attrs.frozen
class Card:
    capability: tuple[int, int]
    multiprocessors: int

    shared_bytes: int
    """The shared memory that one block of threads can have."""

    l2_bytes: int
