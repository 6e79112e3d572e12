"""mediaio with other libraries. Each is imported only by its own module."""
