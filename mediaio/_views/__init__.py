"""Contact sheets, and what notebooks show."""
