site_name: treefast
site_dir: build/site
use_directory_urls: false  # So that the links work without a server.
extra_css: [site.css]
hooks: [tools/site_pages.py]

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.superfences
  - pymdownx.arithmatex: {generic: true}
  - toc: {permalink: true}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: null
            extensions: [tools/site_docstrings.py]
            filters: ["!^_"]
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_labels: false
            show_root_toc_entry: false
            show_source: false

nav:
  - Home: index.md
  - getting-started.md
  - migration.md
  - lightgbm-xgboost.md
  - Models:
      - trees.md
      - data.md
      - pruning.md
      - forests.md
      - bagging.md
      - auto-boosting.md
      - boosting.md
      - adaboost.md
      - prediction-intervals.md
      - callbacks.md
      - baselines.md
      - large-data.md
  - Using a fitted model:
      - reading.md
      - Feature importance: importance.md
      - shap.md
      - evaluation.md
      - saving.md
      - Exporting: exporting.md
  - Reference:
      - api/tree.md
      - api/ensemble.md
      - api/pruning.md
      - api/criteria.md
      - api/inspection.md
      - api/export.md
      - api/persistence.md
      - api/evaluation.md
      - api/baselines.md
  - Background:
      - mathematics.md
      - benchmarks.md
      - limits.md
      - architecture.md
      - file-format.md
      - changelog.md
