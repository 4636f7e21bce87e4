# Zensical reads this file. `make docs` first runs docs/stage.py, which fills build/docs.
site_name: fairrec-gym
docs_dir: build/docs/pages
strict: true
use_directory_urls: false  # so that site/index.html opens from the disk

theme:
  font: false  # no web fonts: the site needs no network
  features: [navigation.footer, content.code.copy]
extra_css: [site.css]

markdown_extensions:
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}  # as GitHub's

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [build/docs/packages]
          options:
            extensions: [docs/stage.py:Fields]
            heading_level: 3
            show_root_heading: true
            show_source: false
            show_if_no_docstring: true
            separate_signature: true
            show_signature_annotations: true
            members_order: source
            docstring_section_style: list
            docstring_options: {warnings: false}

nav:
  - Home: index.md
  - quickstart.md
  - suite.md
  - guides/your-agent.md
  - Your data:
      - guides/own-data.md
      - guides/purchases.md
      - guides/serving.md
  - Benchmarking:
      - guides/paper.md
      - guides/bench.md
      - guides/runs.md
  - Tasks:
      - environments/index.md
      - environments/plain.md
      - environments/popularity.md
      - environments/platform.md
      - environments/engagement.md
      - environments/slate.md
      - environments/launch.md
      - environments/floors.md
      - environments/candidates.md
      - environments/datasets.md
  - Agents:
      - agents/index.md
      - agents/generalist.md
      - agents/predictors.md
      - agents/references.md
      - agents/fair-rankers.md
      - agents/item-ranker.md
      - agents/planner.md
      - agents/a2fair.md
      - agents/stock.md
  - Results:
      - results/leaderboards.md
      - results/real-answers.md
      - papers/a2fair.md
      - papers/ile.md
      - results/speed.md
  - Concepts:
      - concepts/glossary.md
      - concepts/worlds.md
      - concepts/encoders.md
      - validity/audit.md
      - validity/checks.md
  - Further guides:
      - guides/extending.md
      - guides/libraries.md
      - guides/user-fairness.md
      - guides/offline.md
  - Reference:
      - keywords.md
      - concepts/metrics.md
      - reference.md
      - changelog.md
      - development.md
