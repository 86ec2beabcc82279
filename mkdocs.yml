site_name: schatten
site_description: Certified low-rank recovery of noisy, incomplete and corrupted tensors
strict: true
use_directory_urls: false  # so that site/index.html opens without a server
exclude_docs: "*.py*"
hooks: [docs/building.py]
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: readthedocs
  highlightjs: false  # Pygments colours the code
extra_css: [site.css]

markdown_extensions:
  - pymdownx.highlight: {noclasses: true}
  - pymdownx.superfences
  - pymdownx.arithmatex: {generic: true}
  - toc: {permalink: true, toc_depth: 2}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [python]
          options:
            extensions: ["docs/building.py:PublicSignatures"]
            docstring_style: numpy
            docstring_section_style: list
            docstring_options: {warn_missing_types: false}
            filters: ["!^_", "^__call__$"]
            members_order: source
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_labels: false
            show_root_heading: true
            show_source: false
            line_length: 88

nav:
  - Home: index.md
  - tutorial.md
  - choosing.md
  - installing.md
  - Methods:
      - estimates.md
      - images-and-scans.md
      - convex.md
      - operators.md
      - factor-models.md
      - sparse.md
      - recommendation.md
      - complex-data.md
      - distributed.md
      - mathematics.md
      - theory.md
  - Data and tools:
      - labelled-data.md
      - files.md
      - table-files.md
      - result-format.md
      - command-line.md
      - plots.md
      - scikit-learn.md
      - jax.md
      - migrating.md
      - wrapping.md
  - API:
      - api/index.md
      - api/convex.md
      - api/factor-models.md
      - api/algebra.md
      - api/data.md
      - api/modules.md
  - Inside:
      - performance.md
      - architecture.md
