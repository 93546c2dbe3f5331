"""What Dagster loads. The config is the one that REEVAL_PIPELINE_CONFIG names, else the nearest."""

from reeval_pipeline.config.load import find_config, load_config
from reeval_pipeline.defs.build import build_definitions

defs = build_definitions(load_config(find_config()))
