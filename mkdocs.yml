site_name: ibjax
use_directory_urls: false
theme:
  name: material
  font: false
validation:
  anchors: warn
  omitted_files: warn
markdown_extensions:
  - pymdownx.superfences
  - l2m4m:LaTeX2MathMLExtension
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            show_root_heading: true
            show_source: false
            separate_signature: true
            filters: public
            extensions: [mkdocs_examples.py]
            # Related arguments share one line, which the parser would warn of.
            docstring_options: { warnings: false }
nav:
  - index.md
  - tutorial.md
  - which-problem.md
  - How to:
      - command-line.md
      - files.md
      - plots.md
      - samples.md
      - rates-and-efficiency.md
      - derivatives.md
      - layer.md
      - comparison.md
      - certificates.md
      - columns.md
      - multi-task.md
      - estimators.md
      - continuous.md
      - hard-clustering.md
      - receivers.md
      - shannon.md
      - large-tables.md
  - reference.md
  - api.md
  - mathematics.md
  - architecture.md
  - benchmarks.md
  - Studies:
      - studies/index.md
      - studies/local-optima.md
      - studies/solvers.md
      - studies/derivatives.md
      - studies/sampling.md
      - studies/continuous.md
      - studies/region.md
      - studies/excess-risk.md
      - studies/sharing.md
      - studies/columns.md
      - studies/text.md
      - studies/colour-naming.md
      - studies/decoder.md
      - studies/data.md
