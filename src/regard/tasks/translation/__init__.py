"""From contents to their translations: pieces, search, repairs, alignment and tags."""
