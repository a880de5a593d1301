"""Helpers that every part of the package may use, and that know nothing of the mathematics.

Entry points:

- ``budget``: ``Budget`` and ``share_out``, which limit the work of a call.
- ``costs``: what each step counts for, and each call's default budget.
- ``validation``: checks of users' options, such as ``check_count`` and ``real_array``.
- ``types``: aliases for arrays and for what users pass in.
- ``progress``: ``progress``, a bar for long computations.
- ``jit``: ``jit``, ``even_shares`` and ``on_all_cores``, for loops that Numba compiles.
"""
