site_name: pmlcore
site_description: Probabilistic machine learning for tables
site_dir: build/site
use_directory_urls: false  # so that the pages open from a folder, without a server

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections, toc.integrate]

nav:
  - Home: index.md
  - Tutorial: tutorial.md
  - Guides:
      - A treatment's effect: guides/treatment.md
      - Repeated measures: guides/repeated.md
      - A curve: guides/curve.md
      - Counts with zeros: guides/counts.md
      - Time to an event: guides/time-to-event.md
      - A survey: guides/survey.md
      - Scoring with costs: guides/scoring.md
      - Coming from other tools: migrating.md
  - Reference:
      - Models:
          - Family, prior and method: choosing.md
          - Tables: tables.md
          - Formulas: formulas.md
          - Families: families.md
          - Group effects: groups.md
          - Smooths: smooths.md
          - Survival models: survival.md
          - Surveys, weights and clusters: surveys.md
          - Missing values: missing.md
          - Shrinkage priors: shrinkage.md
          - Classifiers: classifiers.md
          - Mixtures: mixtures.md
          - Partitioned tables: partitioned.md
      - Results:
          - Questions to a fit: questions.md
          - The report: report.md
          - Model choice: model-choice.md
          - Losses and risk: risk.md
          - Papers, ArviZ, scikit-learn: ecosystem.md
          - Saved files: files.md
      - Running:
          - The command: command.md
          - A first model: first-model.md
          - The pipeline: pipeline.md
          - On a cluster: cluster.md
      - Methods and evidence:
          - Algorithms: algorithms.md
          - Speed: speed.md
          - Studies: studies.md
      - Limits: limits.md
      - API: api.md
      - Contributing: contributing.md

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}

hooks: [tools/mkdocs_hooks.py]

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            allow_inspection: false
            # One entry may describe several arguments.
            docstring_options: {warn_missing_types: false, warn_unknown_params: false}
            docstring_section_style: list
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
