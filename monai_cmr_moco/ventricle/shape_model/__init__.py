"""A statistical shape model of the left ventricle, and its fit to a short-axis stack."""

from monai_cmr_moco.ventricle.shape_model.fit import ShapeFit, fit_shape_model
from monai_cmr_moco.ventricle.shape_model.model import ShapeModel

__all__ = ["ShapeFit", "ShapeModel", "fit_shape_model"]
