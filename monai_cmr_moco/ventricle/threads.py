"""NumPy's and torch's threads would take turns, each spinning while the other works."""

from functools import partial

import numpy as np  # noqa: F401  # the controller finds only the libraries that are loaded
from threadpoolctl import ThreadpoolController

from monai_cmr_moco.core.sharing import SharedSetting

one_blas_thread = SharedSetting(partial(ThreadpoolController().select(user_api="blas").limit, limits=1))
