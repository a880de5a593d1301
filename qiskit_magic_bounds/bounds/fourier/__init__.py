"""The ``fourier`` bound, for a model that is a trigonometric polynomial with few frequencies.

The entry point is ``bound.fourier``. ``frequencies`` finds the frequencies in the inputs, whose
number gives a bound for any data, and ``l1_dual`` tightens it for the data at hand. With trainable
input scales, ``band`` does both for a band of frequencies.
"""
