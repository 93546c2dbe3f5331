"""What Dagster loads. The config is the one that REEVAL_PIPELINE_CONFIG names, else the nearest."""

from reeval_pipeline.config.load import find_config, load_config
from reeval_pipeline.defs.build import build_definitions
from reeval_pipeline.graders.registry import Graders
from reeval_pipeline.stages.planning import config_plans

config = load_config(find_config())
config_plans(config, Graders(config))
defs = build_definitions(config)
