"""Native mechanism for mediaio. Private: nothing here is a public interface."""
