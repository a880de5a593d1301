"""Computations that several families of bounds use. Only ``bounds`` imports them.

- ``cones``: the light cones of the observable and of its terms, and the Pauli strings in them.
- ``signed_samples``: the encoded data's expectations of those strings, summed with random signs.
- ``sign_draws``: ``draw_sums`` and ``Draws.bound``, which turn a bound for each draw of the signs
  into a bound on the Rademacher complexity.
- ``noise_reduction``: ``least_bound``, which carries bounds for simpler noise over to a noisy
  model.
- ``cancel_across_noise``: an equal noisy model without the fixed rotations of synthesis.
- ``input_scales``: ``scaled_angle``, an angle such as ``w·x + b`` evaluated on the data.
- ``weight_moments``: ``moment_curves``, a bound from the model's degree in each weight.
"""
