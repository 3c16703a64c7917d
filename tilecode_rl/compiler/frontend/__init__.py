"""The front end: read a function's source, and interpret its syntax tree."""
