project:
  type: website
  render:
    - nbs/index.ipynb
    - nbs/**/*.ipynb
    - docs/*.md
    - docs/*.qmd

website:
  title: stochcomp
  page-navigation: true
  sidebar:
    collapse-level: 1
    contents:
      - nbs/index.ipynb
      - section: Guides
        contents:
          - nbs/guide/solvers.ipynb
          - nbs/guide/ages.ipynb
          - nbs/guide/places.ipynb
          - nbs/guide/strains.ipynb
          - nbs/guide/time.ipynb
          - nbs/guide/dwell_times.ipynb
          - nbs/guide/networks.ipynb
          - nbs/guide/studies.ipynb
          - nbs/guide/fitting.ipynb
          - nbs/guide/forecasting.ipynb
          - nbs/guide/sbml.ipynb
      - section: Course
        contents: nbs/course/*.ipynb
      - section: Look up
        contents:
          - docs/notation.md
          - docs/results.md
          - docs/theory.md
          - docs/data.md
          - docs/fitting.md
          - docs/maximizing.md
          - docs/abc.md
          - docs/forecasting.md
          - docs/deciding.md
          - docs/chance.md
          - docs/reference.qmd
          - docs/coming-from.md
          - docs/performance.md
          - docs/validation.md
      - section: How it works
        contents:
          - docs/architecture.md
          - {section: The model, contents: "nbs/model/**"}
          - {section: Machine code, contents: "nbs/native/**"}
          - {section: Random numbers, contents: "nbs/sampling/**"}
          - {section: The compiler, contents: "nbs/compiler/**"}
          - {section: The engine, contents: "nbs/engine/**"}
          - {section: The methods, contents: "nbs/methods/**"}
          - {section: Theory, contents: "nbs/theory/**"}
          - {section: Running, contents: "nbs/run/**"}
          - {section: Inference, contents: "nbs/inference/**"}
          - {section: Analysis, contents: "nbs/analysis/**"}
          - {section: Plotting, contents: "nbs/plotting/**"}
          - {section: Teaching, contents: "nbs/teaching/**"}

format:
  html:
    theme: cosmo
    toc: true
    css: docs/site.css
    html-math-method: mathml
    code-overflow: wrap
    grid:
      sidebar-width: 240px
      margin-width: 180px
      body-width: 900px
