# For `dagster-celery worker start -A dagster_celery.app -y celery.yaml`.
execution:
  config:
    broker: {env: DAGSTER_REDIS_URL}
    backend: {env: DAGSTER_REDIS_URL}
    config_source:
      # A new process for each run, so that each reads the config and the artifacts as they are now.
      worker_max_tasks_per_child: 1
      worker_concurrency: 1
      # Or a busy worker takes a second run, which then waits while another worker is idle.
      worker_disable_prefetch: true
