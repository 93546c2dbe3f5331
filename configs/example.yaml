# What `make demo` runs. Paths start at this file's folder.
traces: [../examples/shop/traces]
project: ../examples/shop

evals:
  - id: tests-pass
    assertion: Did all of the tests pass?

judge:
  model: local/google/flan-t5-base
  # This model reads 512 tokens, so it gets the task and the transcript only.
  state: {diff: false, files: false, output: false}
  # Taken from the sweep: the model's probabilities sit near 0.5, so the default 0.8 sends most verdicts to review.
  zones: {auto_pass: 0.6, auto_fail: 0.5}

calibrate:
  labels: ../examples/shop/labels.yaml
  sweep:
    auto_pass: [0.5, 0.55, 0.6, 0.65, 0.7, 0.8]
    auto_fail: [0.5, 0.55, 0.6, 0.65, 0.7, 0.8]
