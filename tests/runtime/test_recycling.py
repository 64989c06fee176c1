"""The memory of large results."""

import pytest

from kernelry.runtime import recycling
from kernelry.runtime.recycling import WORTH_RECYCLING, recycled_bytes


@pytest.fixture(autouse=True)
def spare(monkeypatch):
    monkeypatch.setattr(recycling, "_spare", [])
    return recycling._spare


def test_it_is_used_again_only_when_the_last_view_is_gone():
    view = recycled_bytes(WORTH_RECYCLING).view("f")[:5].reshape(1, 5)
    address = view.ctypes.data
    other = recycled_bytes(WORTH_RECYCLING)
    assert other.ctypes.data != address
    del view
    assert recycled_bytes(WORTH_RECYCLING).ctypes.data == address


def test_a_new_size_frees_as_much_as_it_takes(spare):
    [recycled_bytes(WORTH_RECYCLING) for _ in range(3)]
    assert len(spare) == 3
    larger = recycled_bytes(2 * WORTH_RECYCLING)
    assert (len(spare), larger.size) == (1, 2 * WORTH_RECYCLING)


def test_what_is_kept_is_bounded(spare):
    [recycled_bytes(size << 20) for size in (200, 200, 200, 600)]
    assert [len(block) >> 20 for block in spare] == [200, 200]
