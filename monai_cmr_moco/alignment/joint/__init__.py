"""All planes' translations at once, as the posterior of a Bayesian model.

The contours are noisy cuts (``noise``) through one smooth ventricle (``surface``), each displaced by its breath-hold
(``breathing``). ``solver`` puts the three together.
"""

from monai_cmr_moco.alignment.joint.solver import solve

__all__ = ["solve"]
