"""The small objects of which each page composes its state. None of them knows of a view."""
