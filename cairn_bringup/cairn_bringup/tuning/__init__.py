"""`cairn tune`: times the stages on this board, and finds settings that fit it."""
