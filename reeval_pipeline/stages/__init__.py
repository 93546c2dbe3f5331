"""The pipeline's stages: plain functions over streams of traces, shared by the commands and the assets."""
