# A `format` is checked by the library, so that its families, priors and methods need no list here.
# Share parts by YAML anchors, not $ref: the config's reader takes each value's type from this tree.
$schema: https://json-schema.org/draft/2020-12/schema
type: object
if: {not: {required: [studies]}}
then: {required: [analyses], properties: {analyses: {description: &analyses "each analysis by its name, with its data and models"}}}
additionalProperties: false
properties:
  seed: {type: integer, minimum: 0, description: the root of every job's seed}
  studies:
    description: all, or a list of the studies to run
    type: [string, array]
    format: study
    minItems: 1
    items: {type: string}
  thorough: {type: boolean, description: whether the studies use many more replications}
  analyses:
    description: *analyses
    type: object
    format: folder names
    minProperties: 1
    additionalProperties:
      type: object
      required: [models]
      oneOf: [{required: [data]}, {required: [simulate]}]
      additionalProperties: false
      properties:
        title: {type: string, description: the heading of the report}

        data: &data {type: string, minLength: 1, description: the path of a table}
        sheet: &sheet {type: string, description: the name of a workbook's sheet}
        encoding: &encoding {type: string, description: the name of a text file's encoding}
        decimal: &decimal {type: string, enum: [".", ","]}
        dayfirst: &dayfirst {type: boolean}
        last_year: &last_year {type: integer, minimum: 1100, maximum: 2999}
        case: {type: string, enum: [merge, keep]}
        na: {type: string, enum: [missing, label]}
        types:
          type: object
          additionalProperties: {type: string, enum: [number, date, factor, yes/no]}

        simulate:
          type: object
          required: [truth]
          additionalProperties: false
          properties:
            rows: {type: integer, minimum: 2, maximum: 100000000}
            family: {format: family}
            follow_up: {type: number, description: the longest that a row is watched for its event}
            truth:
              description: "each parameter's value, such as {Intercept: 1, x: 0.5, sigma: 2}"
              type: object
              additionalProperties: {type: number}

        models:
          description: each model by its name, with its formula
          type: object
          format: folder names
          minProperties: 1
          additionalProperties:
            type: object
            additionalProperties: false
            # The arguments of the kind's function, which says which it takes and which it needs.
            properties:
              kind: {format: kind}
              formula: {type: string, minLength: 1, description: 'such as "y ~ x + z"'}
              family: {format: family}
              prior: {format: prior}
              scale_prior: {format: scale prior}
              group_prior: {format: scale prior}
              method: {format: method}
              draws: {type: integer, minimum: 1}
              chains: {type: integer, minimum: 1}
              event: {type: string}
              trials: {type: string}
              frequency: {type: string}
              offset: {type: string}
              weights: {type: string}
              cluster: {type: string}
              strata: {type: string}
              missing: {type: string, enum: [drop, impute, indicate]}
              loss: {format: loss}
              penalty: {type: number, minimum: 0}
              covariance: {type: string, enum: [auto, shared, class, diagonal, shared_diagonal, full]}
              priors: {type: object, additionalProperties: {type: number}}
              components: {type: [integer, array], minimum: 1, minItems: 1, items: {type: integer, minimum: 1}}
              columns: {type: array, minItems: 1, items: {type: string}}
              starts: {type: integer, minimum: 1}

        folds:
          type: [integer, object]
          minimum: 2
          additionalProperties: false
          properties:
            count: {type: integer, minimum: 2}
            groups: {type: string, description: a column whose groups are held out whole}
            time: {type: string, description: a column by which each fold follows its training rows}
            loss: {format: loss of folds}

        focus: {type: string, description: the column whose effect the report opens with}
        time: {type: number, description: the time by which an event is forecast}

        costs:
          description: for each true class, the cost of each action
          type: object
          minProperties: 1
          additionalProperties:
            type: object
            minProperties: 1
            additionalProperties: {type: [number, string], description: 'such as 5 or "0.6 * amount"'}

        predict:
          type: [string, object]
          minLength: 1
          required: [data]
          additionalProperties: false
          properties:
            <<: &file {data: *data, sheet: *sheet, encoding: *encoding, decimal: *decimal, dayfirst: *dayfirst, last_year: *last_year}
            of: {type: string, minLength: 1, description: "mean, outcome, median, link or a parameter"}

        test:
          description: a table of later rows with their responses
          type: [string, object]
          minLength: 1
          required: [data]
          additionalProperties: false
          properties: *file
