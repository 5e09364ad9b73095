"""Roads and rivers, which each member lays across the hole before any pixel is drawn.

Drawn a pixel at a time, a road has a small chance of ending at every step, and so seldom gets across.
`ports` finds where lines reach the hole, `plan` asks which of them are linked, and `courses` draws the
answers. The pixel network is then told where the lines run.
"""
