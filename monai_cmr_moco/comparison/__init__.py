"""The paper's comparison of methods, its Table 2, on any sets of studies."""

from monai_cmr_moco.comparison.run import compare_sets, named_sets
from monai_cmr_moco.comparison.table import Comparison

__all__ = ["Comparison", "compare_sets", "named_sets"]
