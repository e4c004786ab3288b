site_name: bayeslin
site_description: Exact Bayesian linear regression with basis functions
theme:
  name: readthedocs
  highlightjs: false
validation:
  omitted_files: warn
  anchors: warn
markdown_extensions:
  - tables
  - toc
extra_css:
  - tables.css
hooks:
  - docs/hooks.py
exclude_docs: |
  hooks.py
  __pycache__/
nav:
  - Home: index.md
  - Learn:
      - tutorial.md
      - analyses.md
      - examples.md
  - Model:
      - data.md
      - formulas.md
      - priors.md
      - noise.md
      - forecasts.md
      - calibration.md
  - Choose and check:
      - choosing.md
      - auto.md
      - checking.md
  - Use:
      - questions.md
      - results.md
      - plots.md
      - large-data.md
      - online.md
      - scikit-learn.md
      - cli.md
  - Reference:
      - api.md
      - maths.md
      - model-files.md
      - limits.md
      - costs.md
      - benchmarks.md
      - architecture.md
