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

quartodoc:
  package: stochcomp
  dir: docs/reference
  dynamic: true
  options: {members: []}
  sections:
    - title: Models
      desc: "Here `sc` is `stochcomp`. [The notation](../notation.md) has all that a model can say."
      contents:
        - Model
        - Model.replace
        - Model.extend
        - Model.to_json
        - Model.from_json
        - Intervention
        - steps
        - linear
        - gamma_noise
        - random_walk
        - read_sbml
    - title: Ready models
      contents:
        - models.si
        - models.sis
        - models.sir
        - models.sirs
        - models.seir
        - models.open_sir
        - models.birth_death
        - models.cholera
        - models.host_vector
        - models.galton_watson
        - models.two_strains
        - models.host_vector_patches
        - models.measles
    - title: Running
      contents: [simulate, ensemble, rerun, event_log, line_list]
    - title: Solvers
      contents:
        - solvers.gillespie
        - solvers.tau
        - solvers.binomial
        - solvers.abm
        - solvers.ode
        - check
        - compare
    - title: Questions and figures
      contents: [extinction, outbreaks, plot, plot_tree, explore, sliders]
    - title: Fitting
      contents: [particle_filter, log_likelihood, fit, maximize, profile, abc, forecast, score]
    - title: Deciding
      contents: [averted, chance, summary, sensitivity]
    - title: Theory
      contents:
        - theory.r0
        - theory.rt
        - theory.growth_rate
        - theory.next_generation
        - theory.p_extinct
        - theory.p_extinct_now
        - theory.outbreak_size
    - title: The master equation
      contents:
        - master.distribution
        - master.final_size
        - master.mean_extinction_time
        - master.quasi_stationary
    - title: Teaching
      contents:
        - galton_watson_path
        - poisson.dice
        - poisson.distance_to_limit
        - poisson.plot
        - poisson.plot_survival
        - poisson.plot_first_red
        - poisson.plot_counts
        - poisson.plot_distance
    - title: Errors
      contents: [ModelError, ValidityWarning]
