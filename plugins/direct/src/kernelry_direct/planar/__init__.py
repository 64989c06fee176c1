"""Channels first, with a row's pixels in a vector's lanes: images, signals, depthwise layers."""
