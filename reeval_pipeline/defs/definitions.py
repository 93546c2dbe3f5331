"""What Dagster loads. The config is the one that REEVAL_PIPELINE_CONFIG names, else the nearest."""

import gc

import dagster as dg

from reeval_pipeline.config.load import find_config, load_config
from reeval_pipeline.defs.build import build_definitions
from reeval_pipeline.defs.nightly import automation
from reeval_pipeline.defs.resources import plainly
from reeval_pipeline.graders.registry import Graders
from reeval_pipeline.stages.planning import config_plans

# A run decodes millions of objects that hold no cycles, and the default spends seconds looking for some.
gc.set_threshold(100_000)

with plainly():
    config = load_config(find_config())
    config_plans(config, Graders(config))
defs = dg.Definitions.merge(build_definitions(config), automation(config))
