"""The one data type for everything that is learned, and the one reader of it."""
