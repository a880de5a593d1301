"""The table of costs: what a step counts for, and what each call may spend by default.

Work is counted, not timed, so that one call always gives one result. The unit is one arithmetic
operation inside NumPy or a compiled loop, which takes about a nanosecond.
"""

#: One small step in the interpreter, such as a product of two Pauli strings.
PYTHON_STEP = 200
#: Classifying one Pauli string.
STRING_COST = 50 * PYTHON_STEP
#: The calls into NumPy for one gate, however small its arrays.
CALL_WORK = 20_000
#: Keeping one entry of a matrix, so that a budget also limits memory.
STORED_ENTRY = 120
#: How many multiplications a product of dense matrices does for one unit of work.
BLAS_SPEEDUP = 10
#: The most floats that one array may hold.
MAX_NUMBERS = 2**26

#: Compiling a loop for the first time. A smaller budget never pays for that.
COMPILER_WORK = 4e9
#: The work of a simulation in NumPy beyond which loading compiled loops pays, and their speed-up.
WORTH_COMPILING, COMPILED_SPEEDUP = 1e9, 6

#: The runs of a circuit that a compiled loop takes at once, one in each lane of a vector register.
LANES = 8
#: One product of a tensor network, for one run.
PRODUCT_WORK = 0.12


def rotation_work(size: int) -> float:
    """Give the work of one compiled plane rotation for one run, which grows as caches overflow."""
    return 0.07 if size <= 2**9 else 0.11 if size <= 2**13 else 0.25


#: The default work of each part of a report. A part is left out where the call does not need it.
REPORT = {
    "layer_magic": 2e9,  # the supremum of each layer's norm
    "magic_at_weights": 2e9,  # each layer's norm at weights=
    "observable_magic": 1e9,  # the observable's terms at each layer; far less over all weights
    "lie_algebra": 1e8,  # the algebras of all layers
    "cone_magic": 2e9,  # the layers' norms in the observable's light cone
    "magic_channel": 2e7,
    "magic_path": 2e7,
    "magic_states": 5e8,  # the encoded states, for the magic bounds at p > 1
    "orbit": 2e8,
    "encoded_samples": 4e9,  # the encoded states, for orbit and spectral
    "term_cones": 5e8,  # the light cone of each term of a sum
    "encoded_terms": 4e9,  # the encoded states in those cones, if they are local
    "twirl": 5e8,  # how far the noise is from Pauli noise
    "attenuation": 1e9,  # how far it shrinks the observable; as much again for the data
    "spectral": 3e9,  # under re-uploading, fourier gets this instead
    "fourier": 2e7,
    "magic_search": 8e10,  # search=True: the magic bounds once more at each of 40 orders
    "estimate": 2.5e9,  # estimate=True
}
#: What a circuit without weights spends instead, since it has no other bounds.
REPORT_WITHOUT_WEIGHTS = {"magic_channel": 5e8, "magic_path": 5e8}

#: The default work of the other calls.
LIE_ALGEBRA = 6e9  # about five seconds and half a gigabyte
MAGIC_NORM = 2e10  # any unitary on 8 qubits
PATH_NORM = 6e10  # the paths through 900 rotations on 12 qubits
SIMULATION = 2e10  # preparing a simulator, or a kernel matrix
ESTIMATE_LIMIT = 1e11  # the lower estimate may go this far to get its fewest draws
TRAINING = 2.4e10  # fit_certified, for all its splits and its search
COMPARISON = 1e10  # compare, for each model
ROUNDING_SEARCH = 2e9  # certify, for a short code word near the trained weights
#: The parts of ``check_qnn``: each report on one of many outputs, dead inputs and variances.
CHECK = {
    "quick_reports": 2e8,
    "dead_inputs": 2e8,
    "simulated_variance": 1.5e8,
    "sampled_variance": 1.5e9,
    "deep_variance": 1.5e8,
    "fisher_rank": 4e8,
}
