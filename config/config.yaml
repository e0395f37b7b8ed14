# The bundled examples. README.md beside this file credits the tables, and docs/pipeline.md lists
# every setting.
seed: 1
studies: all
thorough: false  # true raises the replications of the studies
analyses:
  vote:
    title: Expected votes for Dole over Clinton, 1996
    data: anes96.csv
    models:
      logit: &politics
        formula: "vote ~ age + education + income + party + conservatism"
        event: Dole
      generative: {<<: *politics, kind: generative}
    folds: 10
    costs:  # made up: a call to a Clinton voter is wasted, and a Dole voter not called may stay home
      Clinton: {call: 1, skip: 0}
      Dole: {call: 0, skip: 4}
    predict: voters.csv

  visits:
    title: Visits to a doctor in the RAND Health Insurance Experiment
    data: randhie.csv
    models:
      poisson: &counts
        formula: "visits ~ coinsurance + diseases + health"
        family: poisson
      negative_binomial: {<<: *counts, family: negative_binomial}
      hurdle:  # whether someone goes at all has a formula of its own
        formula: |
          visits ~ coinsurance + diseases + health
          zero ~ coinsurance + diseases
        family: hurdle_negative_binomial

  income:
    title: Household income over the life cycle, 1996
    data: anes96.csv
    models:
      line: {formula: "income ~ age + education"}
      curve: {formula: "income ~ s(age) + education"}
    folds: 10

  investment:
    title: Investment by eleven American firms, 1935 to 1954
    data: grunfeld.csv
    models:
      by_firm: {formula: "log(invest) ~ log(value) + log(capital) + (1 | firm)"}

  states:
    title: Kinds of American state, 2009
    data: statecrime.csv
    models:
      clusters:
        kind: mixture
        columns: [poverty, hs_grad, urban]
        components: [1, 2, 3, 4]
        covariance: diagonal

  churn:
    title: Months until a simulated customer leaves
    simulate:
      rows: 600
      family: weibull
      truth: {Intercept: 3.2, usage: 0.5, complaints: -0.4, sigma: 0.7}
      follow_up: 60
    models:
      cox: &leaving {formula: "Surv(time, event) ~ usage + complaints"}
      weibull: {<<: *leaving, family: weibull}
    folds: 5
    time: 12
    costs:  # made up: an offer costs 2, and mostly keeps a customer who would leave within the year
      0: {wait: 0, offer: 2}
      1: {wait: 10, offer: 4}
    predict: customers.csv

  simulated:
    title: A simulated table with a known truth
    simulate:
      rows: 500
      family: gaussian
      truth: {Intercept: 1, dose: 0.5, age: -0.3, sigma: 0.8}
    models:
      linear: {formula: "y ~ dose + age"}
      least_squares: {formula: "y ~ dose + age", method: mle}
