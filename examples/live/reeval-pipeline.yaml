# Live evals that need no key: reeval-pipeline eval -c examples/live/reeval-pipeline.yaml
judge:
  model: {fake: {score: 0.95}}
live:
  profiles:
    quick:
      tags: ["!browser"]
