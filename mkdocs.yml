site_name: fexframe
site_description: A plugin framework for 3D facial expression research
site_dir: build/site
use_directory_urls: false
theme:
  name: readthedocs
  highlightjs: false  # it would be fetched from the network
markdown_extensions:
  - attr_list  # the API reference's anchors
hooks:
  - docs/generate.py
exclude_docs: |
  *.py
  __pycache__/
validation:
  anchors: warn
nav:
  - Start: index.md
  - Scans and matching:
      - scans.md
      - meshes.md
      - export.md
      - landmarks.md
      - matching.md
      - other-matchers.md
      - head.md
      - accuracy-studies.md
  - Measurements:
      - tutorial.md
      - measure.md
      - morphometrics.md
  - Expressions:
      - expression.md
      - model.md
  - Animation and recognition:
      - animation.md
      - enrolment.md
      - recognition.md
      - gallery.md
  - Your own work:
      - running.md
      - privacy.md
      - plugins.md
      - studies.md
      - python.md
  - Reference:
      - config.md
      - catalogue.md
      - api.md
      - formats.md
      - papers.md
      - benchmarks.md
      - architecture.md
