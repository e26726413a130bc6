"""Subtitles. A sentence is gathered from its lines and cues, translated whole, and shared back over them."""
