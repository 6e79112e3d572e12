"""Long checks that nothing crashes, hangs or leaks. docs/testing.md lists their make targets."""
