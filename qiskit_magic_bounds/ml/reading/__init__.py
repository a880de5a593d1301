"""What a user's model and rows hold, read without changing them.

Entry points: ``tables.Sample`` has the rows, ``user_model.UserModel`` the parts of a model on a
network, and ``qnn.read_network`` its circuit, observables and noise. For kernels there are
``quantum_kernel`` and ``svm``; ``live_weights`` finds the weights that matter.
"""
