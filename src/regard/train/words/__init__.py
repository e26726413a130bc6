"""Static representations from plain text. Nothing here needs torch."""
