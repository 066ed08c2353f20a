# `make docs` renders a copy of this project, to which website/ adds the outputs of the notebooks,
# the pages of the reference, and the sidebars (from website/contents.yml).
project:
  type: website
  render:
    - nbs/index.ipynb
    - nbs/**/*.ipynb
    - docs/**/*.md
    - docs/**/*.qmd

website:
  title: stochcomp
  page-navigation: true
  search:
    show-item-context: root

filters:
  - {at: post-render, path: website/scrolling.lua}

format:
  html:
    theme: [cosmo, website/theme.scss]
    toc: true
    css: website/static/site.css
    include-after-body:
      text: <script src="/website/static/search.js"></script>
    html-math-method: mathml
    code-overflow: wrap
    grid:
      sidebar-width: 280px
      margin-width: 200px
      body-width: 900px
