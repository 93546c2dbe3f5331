# Copy this file into DAGSTER_HOME on every machine; docs/cluster.md has the rest.
storage:
  postgres:
    # postgresql+psycopg2://USER:PASSWORD@HOST/DATABASE
    postgres_url: {env: DAGSTER_POSTGRES_URL}

# A worker takes a whole run. Its steps share one process, and its model calls are concurrent inside that.
run_launcher:
  module: dagster_celery.launcher
  class: CeleryRunLauncher
  config:
    broker: {env: DAGSTER_REDIS_URL}
    backend: {env: DAGSTER_REDIS_URL}
    default_queue: dagster

# Fails a run whose process was killed, so that its backfill can end.
run_monitoring:
  enabled: true
  poll_interval_seconds: 30
  # A run may wait this long for a free worker.
  start_timeout_seconds: 86400

# Events are written in batches.
instance_class:
  module: reeval_pipeline.defs.internals
  class: BatchingInstance

telemetry:
  enabled: false

nux:
  enabled: false
