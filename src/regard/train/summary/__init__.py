"""The recipe for summaries: that of translation, with its own data, task and scores."""
