site_name: cvecon
theme: readthedocs
exclude_docs: "*.py"
nav:
  - index.md
  - Guides:
      - estimating.md
      - comparing.md
      - time-series.md
      - forecasts.md
      - panels.md
      - models.md
      - data.md
      - large-jobs.md
      - coming-from.md
  - Examples:
      - examples/quickstart.md
      - examples/horse_race.md
      - examples/three_learners.md
      - examples/panel.md
      - examples/inflation.md
      - examples/forecast_race.md
      - examples/volatility.md
      - examples/influence.md
  - Evidence:
      - methods.md
      - guarantees.md
      - calibration.md
      - reproductions.md
      - speed.md
  - api.md
  - contributing.md
  - changelog.md
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_options: {warnings: false}
            show_root_heading: true
            show_source: false
            heading_level: 3
