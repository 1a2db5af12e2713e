"""Having files edited: by an agent CLI, or by a chat model with or without tools."""
