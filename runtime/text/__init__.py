"""Reading, matching, masking and formatting text."""
