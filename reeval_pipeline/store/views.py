"""The flat views that users query. docs/store.md describes each column, and the tables behind them may change."""

_VERDICTS = """
    SELECT key AS trace, body ->> '$.trace.path' AS path, updated_at, unnest(body -> '$.verdicts[*]') AS verdict
    FROM verdicts"""
_EVAL = """
    trace, path, verdict ->> 'artifactName' AS artifact, verdict ->> 'artifactType' AS artifact_type,
    verdict ->> 'evalName' AS eval"""

VIEWS = {
    "traces": """
        SELECT key AS trace, body ->> 'path' AS path, body ->> 'format' AS format, body ->> 'agent' AS agent,
            body ->> 'model' AS model, body ->> 'session_id' AS session_id, body ->> 'cwd' AS cwd,
            timezone('UTC', try_cast(body ->> 'started_at' AS TIMESTAMPTZ)) AS started_at,
            coalesce((body ->> 'turns')::INTEGER, 0) AS turns,
            coalesce((body ->> 'tool_calls')::INTEGER, 0) AS tool_calls,
            coalesce((body ->> 'size')::BIGINT, 0) AS bytes, body ->> 'error' AS error, updated_at
        FROM stored_traces""",
    "results": f"""
        SELECT {_EVAL}, verdict ->> 'grader' AS grader, verdict ->> 'outcome' AS outcome,
            coalesce(verdict ->> 'severity', 'error') AS severity,
            coalesce((verdict ->> 'weight')::DOUBLE, 1) AS weight,
            coalesce(verdict ->> 'error', verdict ->> 'skipReason',
                nullif(array_to_string(verdict ->> '$.findings[*].message', '; '), '')) AS detail,
            verdict ->> '$.judged.judge.provider' AS provider, verdict ->> '$.judged.judge.model' AS judge,
            verdict ->> '$.judged.judge.promptVersion' AS prompt_version,
            verdict ->> '$.judged.traceHash' AS trace_hash, verdict ->> '$.judged.planHash' AS plan_hash, updated_at
        FROM ({_VERDICTS})""",
    "runs": f"""
        SELECT {_EVAL}, verdict ->> '$.judged.judge.model' AS judge, run_index,
            run_index < (verdict ->> '$.judged.ensembleRuns')::INTEGER AS in_ensemble, run ->> 'vote' AS vote,
            (run ->> 'confidence')::DOUBLE AS confidence, (run ->> 'score')::DOUBLE AS score,
            run ->> 'reasoning' AS reasoning, run ->> 'error' AS error
        FROM (
            SELECT *, unnest(verdict -> '$.judged.runs[*]') AS run,
                unnest(range(json_array_length(verdict, '$.judged.runs')::BIGINT)) AS run_index
            FROM ({_VERDICTS})
        )""",
    "spend": """
        SELECT created_at::DATE AS day, provider, model AS judge, count(*) AS turns,
            sum((run ->> '$.usage.inputTokens')::BIGINT) AS input_tokens,
            sum((run ->> '$.usage.outputTokens')::BIGINT) AS output_tokens, sum((run ->> 'costUsd')::DOUBLE) AS cost_usd
        FROM verdict_cache WHERE (run ->> 'cached') IS NULL GROUP BY ALL""",
}
