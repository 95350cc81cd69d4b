"""NumPy's and torch's threads would take turns, each spinning while the other works."""

import numpy as np  # noqa: F401  # the controller finds only the libraries that are loaded
from threadpoolctl import ThreadpoolController

one_blas_thread = ThreadpoolController().wrap(limits=1, user_api="blas")
