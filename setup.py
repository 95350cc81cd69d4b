"""Lists the packages, which setup.cfg cannot: `bundles/` sits beside the source and installs inside it."""

from setuptools import find_namespace_packages, setup

source = find_namespace_packages(include=["monai_cmr_moco*"], exclude=["*.__pycache__"])
bundles = [f"monai_cmr_moco.{name}" for name in find_namespace_packages(include=["bundles*"])]

setup(
    packages=source + bundles,
    package_dir={"monai_cmr_moco": "monai_cmr_moco", "monai_cmr_moco.bundles": "bundles"},
    package_data={"": ["*"]},
)
