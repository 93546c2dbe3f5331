# Graded every night. Copy this to reeval-pipeline.yaml in the project's root; docs/nightly.md has the rest.
traces: [/srv/traces]
project: .

judge:
  model: anthropic/claude-sonnet-5
  # For one night. What it leaves over is taken up the next.
  max_turns: 5000

schedule:
  cron: "0 2 * * *"
  timezone: UTC
  # Also grade a trace once its file has been quiet for ten minutes.
  # sensor: true
  # Post failed gates and regressions to the URL in this variable.
  # webhook_env: REEVAL_WEBHOOK_URL
