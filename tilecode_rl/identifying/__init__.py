"""`identify`: a plant that is fitted to a log, and knows how well."""
