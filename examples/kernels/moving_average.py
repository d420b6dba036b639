"""The reference of moving_average.wgsl and moving_average.cu."""

import numpy


def moving_average(x, window):
    padded = numpy.pad(x.astype(numpy.float64), ((0, 0), (window - 1, 0)))
    return numpy.lib.stride_tricks.sliding_window_view(padded, window, axis=1).mean(axis=2)
