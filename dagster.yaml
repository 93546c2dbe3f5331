# Copy this file into your DAGSTER_HOME. `materialize` and `ui` write the same settings into their default home.
telemetry:
  enabled: false

# No sign-up dialog.
nux:
  enabled: false

# Stock storage, with events written in batches.
instance_class:
  module: reeval_pipeline.defs.internals
  class: BatchingInstance
