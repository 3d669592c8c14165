site_name: forecast-aggregator
strict: true
use_directory_urls: false  # so that the pages also open from a folder
exclude_docs: tools/
extra_css: [site.css]
hooks: [docs/tools/hooks.py]

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false  # nothing is loaded from other hosts
  features: [content.code.copy, navigation.footer, navigation.sections, toc.integrate]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
    - media: "(prefers-color-scheme: dark)"
      scheme: slate

markdown_extensions:
  - pymdownx.highlight:
      pygments_lang_class: true
  - pymdownx.superfences
  - toc:
      permalink: true

nav:
  - Overview: README.md
  - tutorial.md
  - Guides:
      - guides/day-ahead-load.md
      - guides/demand-planning.md
      - guides/combining-vendors.md
      - guides/forecast-hub.md
      - guides/running-the-service.md
      - notebooks/README.md
      - coming-from.md
  - Data:
      - input-files.md
      - calendars.md
      - timing.md
      - scaling.md
      - hierarchy.md
  - Forecasts:
      - Run and replay: command-line.md
      - python.md
      - experts.md
      - models.md
      - rules.md
      - The auto rule: auto.md
      - guards.md
      - intervals.md
      - scores.md
      - The report: report.md
      - portfolio.md
  - Operation:
      - state.md
      - procedures.md
      - service.md
      - alerts.md
  - Reference:
      - reference/settings.md
      - reference/commands.md
      - reference/python.md
      - reference/catalogue.md
      - reference/portfolio.md
      - glossary.md
  - Project:
      - benchmarks.md
      - architecture.md
      - CHANGELOG.md
      - Example data: examples/README.md
