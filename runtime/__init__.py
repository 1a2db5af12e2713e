"""What every job runs on: git, processes, models, the journal."""
