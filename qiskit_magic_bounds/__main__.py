"""``python -m qiskit_magic_bounds`` is the command ``magic-bounds``."""

from qiskit_magic_bounds.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
