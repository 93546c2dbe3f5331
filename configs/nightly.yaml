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
  # Write the HTML report here, and not to nightly.html in the store.
  # report: /srv/www/traces.html
  # Post failed gates and regressions to the URL in this variable.
  # webhook_env: REEVAL_WEBHOOK_URL

# Run the live evals before the night, which then grades their attempts.
# live: {cron: "0 0 * * *"}
