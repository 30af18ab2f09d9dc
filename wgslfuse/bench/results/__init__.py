"""The results of `check` and `bench`: as they are found, as a document, and read back."""
