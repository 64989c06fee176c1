"""Channels last, with channels or filters in a vector's lanes and tiles that slide along a row."""
