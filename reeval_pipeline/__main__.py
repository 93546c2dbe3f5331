from reeval_pipeline.cli.app import main

main()
