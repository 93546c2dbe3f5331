# Teammates' traces, graded against one checkout. Copy this to reeval-pipeline.yaml in that checkout's root.
traces: [/srv/traces]
project: .
repositories: [shop]

judge:
  model: anthropic/claude-sonnet-5
  max_turns: 5000
