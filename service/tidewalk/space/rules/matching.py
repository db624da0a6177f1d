"""What kernels know of the rules: each ping has a label, and labels say who may meet."""

import numpy as np

from tidewalk.space.compiled import Array, inner_kernel

FAILS = 2**24 - 1  # the label of a ping that a rule leaves out, and the highest that fits a segment

NO_CODES = np.zeros((0, 0), np.int32)
"""Codes have a row for each label. Its first number stands for the values of `same`, and each of
the others for a value of `different`. Without columns, all may meet."""


@inner_kernel
def may_meet(codes: Array, one: int, other: int) -> bool:
    for column in range(codes.shape[1]):
        if (codes[one, column] == codes[other, column]) != (column == 0):
            return False
    return True
