# Every public name, under its heading in the reference.
Models:
  - Model
  - Model.replace
  - Model.extend
  - Model.diagram
  - Model.to_json
  - Model.from_json
  - Intervention
  - steps
  - linear
  - gamma_noise
  - random_walk
  - read_sbml
Ready models:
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
Running:
  - simulate
  - ensemble
  - rerun
  - event_log
  - line_list
Solvers:
  - solvers.gillespie
  - solvers.tau
  - solvers.binomial
  - solvers.abm
  - solvers.ode
  - check
  - compare
Questions and figures:
  - extinction
  - outbreaks
  - plot
  - plot_tree
  - explore
  - sliders
Fitting:
  - particle_filter
  - log_likelihood
  - fit
  - maximize
  - profile
  - abc
  - forecast
  - score
Deciding:
  - averted
  - chance
  - summary
  - sensitivity
Theory:
  - theory.r0
  - theory.rt
  - theory.growth_rate
  - theory.next_generation
  - theory.p_extinct
  - theory.p_extinct_now
  - theory.outbreak_size
The master equation:
  - master.distribution
  - master.final_size
  - master.mean_extinction_time
  - master.quasi_stationary
Teaching:
  - galton_watson_path
  - poisson.dice
  - poisson.distance_to_limit
  - poisson.plot
  - poisson.plot_survival
  - poisson.plot_first_red
  - poisson.plot_counts
  - poisson.plot_distance
Errors:
  - ModelError
  - ValidityWarning
