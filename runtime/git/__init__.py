"""The user's repository, the run's private clone, and the directories that are laid out from it."""
