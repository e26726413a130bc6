"""From documents to their summaries."""
