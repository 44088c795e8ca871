"""The test suite, and the helpers that it shares."""
