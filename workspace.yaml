load_from:
  - python_module:
      module_name: reeval_pipeline.defs.definitions
      location_name: reeval-pipeline
