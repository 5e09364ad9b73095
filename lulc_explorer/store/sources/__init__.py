"""Maps that are downloaded on demand."""
