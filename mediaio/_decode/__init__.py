"""Planning, decoder selection and scheduling."""
