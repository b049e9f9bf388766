site_name: cvecon
theme: readthedocs
exclude_docs: "*.py"
nav:
  - index.md
  - Guides:
      - choosing.md
      - estimating.md
      - comparing.md
      - tables.md
      - selection.md
      - scores.md
      - effects.md
      - time-series.md
      - forecasts.md
      - panels.md
      - models.md
      - data.md
      - large-jobs.md
      - coming-from.md
      - glossary.md
  - Examples:
      - examples/quickstart.md
      - examples/horse_race.md
      - examples/three_learners.md
      - examples/targeting.md
      - examples/panel.md
      - examples/wage_effects.md
      - examples/counterfactual.md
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
      - speed-tables.md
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
