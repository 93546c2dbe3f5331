# Copy this to .github/workflows/traces.yml. docs/ci.md explains it.
name: traces

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  grade:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false

      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"

      - name: Install
        env:
          # A repository variable: a wheel's path, or git+URL@COMMIT.
          SOURCE: ${{ vars.REEVAL_PIPELINE_SOURCE }}
        run: pip install "${SOURCE:?set the repository variable REEVAL_PIPELINE_SOURCE}"

      - name: Import the committed verdicts
        run: reeval-pipeline cache import verdicts.jsonl

      - name: Grade
        env:
          # Optional. Without it, a verdict that the cache lacks fails the job.
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
        run: reeval-pipeline materialize --format junit --output junit.xml --summary "$GITHUB_STEP_SUMMARY"

      - name: Export what this job paid for
        if: ${{ !cancelled() }}
        run: reeval-pipeline cache export verdicts.jsonl

      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: traces-report
          path: |
            junit.xml
            verdicts.jsonl
