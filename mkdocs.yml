site_name: monai_cmr_moco
site_description: Breath-hold motion correction and ventricular function for cardiac cine MRI, as a MONAI plugin
use_directory_urls: false  # so that the site also opens from disk

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]

nav:
  - Start:
      - Home: index.md
      - tutorial.md
  - Concepts:
      - segmentation.md
      - method.md
      - function.md
      - validation.md
  - How to:
      - review.md
      - cohorts.md
      - transforms.md
      - bundles.md
      - training.md
      - evaluation.md
  - Reference:
      - inputs.md
      - outputs.md
      - notices.md
      - api.md
      - changelog.md
      - development.md

validation:
  omitted_files: warn
  anchors: warn
  unrecognized_links: warn

exclude_docs: |
  *.py
  __pycache__

hooks: [docs/hooks.py]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            filters: ["!^_"]
