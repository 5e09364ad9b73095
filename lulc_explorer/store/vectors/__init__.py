"""Vector features: read, filtered, moved to a map and turned into pixels."""
